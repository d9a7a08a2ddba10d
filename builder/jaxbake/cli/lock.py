"""`jaxbake lock`."""

from collections.abc import Set
from contextlib import nullcontext
from typing import Annotated

import typer

from jaxbake.cli import options
from jaxbake.cli.console import print_json, say
from jaxbake.cli.upgrades import describe_upgrade, what_to_upgrade
from jaxbake.errors import BadInput
from jaxbake.lock.review import mend_command
from jaxbake.matrix import Cell, Matrix, Selectors
from jaxbake.render.store import (
    find_drift,
    find_orphans,
    find_outdated,
    remove_orphan,
    stored_locks,
)
from jaxbake.render.workflows import bare_name_warning


@options.with_cell_flags
def lock(
    selectors: Selectors,
    matrix_file: options.MatrixFile = None,
    upgrade: options.Upgrade = False,
    packages: options.UpgradePackages = None,
    mend: Annotated[
        bool, typer.Option("--mend", help="Move the pins that a newer rule refuses, and no others.")
    ] = False,
    pin: Annotated[
        bool, typer.Option("--pin-base", help="Record the base image's digest.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Only report drift, offline; exit 1 if there is any.")
    ] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove the folders of cells that are gone.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Resolve the cells and write images/<id>/. Existing pins stay unless the cell has changed."""
    matrix, cells = options.selection(matrix_file, selectors)
    if check and (upgrade or packages or mend or pin or prune):
        raise BadInput(
            "--check writes nothing, so it cannot go with --upgrade, --upgrade-package, --mend, "
            "--pin-base or --prune.",
            "`jaxbake plan --upgrade` shows what an upgrade would give.",
        )
    if warning := bare_name_warning(matrix.path.parent):
        say(warning, "yellow", stderr=True)
    if check:
        raise typer.Exit(_check(matrix, cells, as_json))
    exit_code = _write(matrix, cells, what_to_upgrade(upgrade, packages), mend, pin, as_json)
    for folder in find_orphans(matrix):
        if prune:
            remove_orphan(folder)
        fate = "removed" if prune else "no cell has this id; `jaxbake lock --prune` removes it"
        say(f"{folder.name}: {fate}", stderr=True)
    raise typer.Exit(exit_code)


def _check(matrix: Matrix, cells: tuple[Cell, ...], as_json: bool) -> int:
    orphans, outdated = find_orphans(matrix), find_outdated(matrix, cells)
    drift = find_drift(matrix, cells) + [f"{f.name}: no cell has this id" for f in orphans]
    drift += [f"{id_}: [{f.rule}] {f.cause}" for id_, faults in outdated.items() for f in faults]
    if as_json:
        print_json({"drift": drift})
    elif drift:
        say("\n".join(drift))
    if drift:
        only = cells[0].id if len(cells) == 1 else None
        command = mend_command(matrix.path, only) if outdated else "jaxbake lock"
        command += " --prune" if orphans else ""
        say(f"{matrix.images_dir} is out of date: run `{command}`.", "red", stderr=True)
    else:
        say(f"{matrix.images_dir} is up to date.", stderr=as_json)
    return int(bool(drift))


def _write(
    matrix: Matrix,
    cells: tuple[Cell, ...],
    upgrade: bool | Set[str],
    mend: bool,
    pin: bool,
    as_json: bool,
) -> int:
    # `--check` is meant for hooks, and does without these slower imports.
    from jaxbake.cli.plan import plan_document, print_refusal, print_troubles, print_warnings
    from jaxbake.cli.progress import choose_progress
    from jaxbake.pipeline.locking import check_writable, pin_bases, plan_matrix, write_lock

    check_writable(matrix)
    progress = choose_progress()
    plans = plan_matrix(matrix, cells, upgrade, mend, progress, keep_going=True)
    with progress.step("Asking for the bases' digests") if pin else nullcontext():
        plans = pin_bases(matrix, plans, pin)
    before = {} if isinstance(upgrade, bool) else stored_locks(matrix, cells)
    written = []
    for plan in plans:
        if plan.trouble:
            continue
        if plan.lock is None:
            print_refusal(plan, stderr=True)
        else:
            changed = write_lock(matrix, plan.lock)
            say(f"{plan.cell.id}: {'locked' if changed else 'unchanged'}", stderr=as_json)
            if (old := before.get(plan.cell.id)) and not isinstance(upgrade, bool):
                for line in describe_upgrade(old, plan.lock, upgrade):
                    say(f"  {line}", stderr=as_json)
            written += [plan.once_stored()] if changed else []
    # A fresh lock no longer shows which source won a package, so this is the time to tell.
    print_warnings(written, stderr=True)
    if as_json:
        print_json(plan_document(plans))
    return print_troubles(plans)
