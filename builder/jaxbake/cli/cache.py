"""`jaxbake cache`."""

import re
from typing import Annotated

import typer
from rich.table import Table

from jaxbake.cache.pruning import cache_sizes, prune_cache, remove_damaged
from jaxbake.cli import options
from jaxbake.cli.console import console, print_json, say
from jaxbake.cli.progress import choose_progress
from jaxbake.errors import BadInput
from jaxbake.places import cache_dir
from jaxbake.progress import format_size
from jaxbake.runtime.local.layers import remove_damaged_unpacked
from jaxbake.runtime.local.tidying import remove_lost, remove_untagged

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


def cache(
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove all but tagged images and what is in use.")
    ] = False,
    keep_days: Annotated[
        int | None,
        typer.Option(metavar="DAYS", min=0, max=36500, help="Prune only what is unused so long."),
    ] = None,
    keep_size: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Prune the longest unused down to this, such as 20GB."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Hash every entry, and remove damaged ones.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Show and prune the downloads and layers that are stored. Reports are never pruned."""
    if not prune and (keep_days is not None or keep_size is not None):
        raise BadInput("--keep-days and --keep-size limit what --prune removes.", "Add --prune.")
    progress = choose_progress()
    document: dict[str, object] = {"folder": str(cache_dir())}
    if prune:
        keep_bytes = None if keep_size is None else _bytes(keep_size)
        freed = remove_untagged(progress)
        pruned = prune_cache(keep_days, keep_bytes, spares_own=False)
        freed += pruned.freed
        document |= {"freed": freed, "in_use": pruned.in_use}
        say(f"Freed {format_size(freed)}.", stderr=as_json)
        if pruned.in_use:
            say(f"Kept {format_size(pruned.in_use)} for a running jaxbake.", stderr=as_json)
    if check:
        damaged = [*remove_damaged(), *remove_lost(progress), *remove_damaged_unpacked()]
        document["damaged"] = [str(path) for path in damaged]
        say(f"Damaged entries removed: {len(damaged)}.", stderr=as_json)
    sizes = cache_sizes()
    if as_json:
        print_json(document | {"sizes": sizes, "total": sum(sizes.values())})
        return
    table = Table(box=None, pad_edge=False, show_header=False)
    table.add_column()
    table.add_column(justify="right")
    for kind, size in [*sizes.items(), ("in all", sum(sizes.values()))]:
        table.add_row(kind, format_size(size))
    say(str(cache_dir()), "bold")
    console().print(table)


def _bytes(text: str) -> int:
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([kmgt]?)b?", text.strip().lower())
    if found is None:
        raise BadInput(f"--keep-size {text} is not a size.", "Give one such as 500MB or 20GB.")
    return int(float(found[1]) * _UNITS[found[2]])
