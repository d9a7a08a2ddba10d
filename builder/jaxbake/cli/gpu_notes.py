"""What the `GPUs` column of `plan` cannot hold: why the other GPUs are out."""

from collections.abc import Sequence

from jaxbake.cli.console import say
from jaxbake.compat import facts
from jaxbake.compat.gpus import architecture_gpu
from jaxbake.compat.versions import numbers
from jaxbake.lock.verdict import excluded_gpus
from jaxbake.resolve.plan import Plan

_BEST_KNOWN = ("P100", "V100", "T4", "A100", "RTX 3090", "RTX 4090", "H100", "B200", "RTX 5090")
_OLDEST_IN_USE = (7, 0)  # nearly every image leaves out some older ones, which `--explain` lists


def print_excluded_gpus(plans: Sequence[Plan], every: bool) -> None:
    """One line for each cause, with the cells that share it."""
    cells: dict[tuple[str, str], list[str]] = {}
    for each in plans:
        by_rule: dict[str, tuple[list[str], str]] = {}
        for out in excluded_gpus(each.cell, each.lock) if each.lock else ():
            if every or numbers(out.compute_capability) >= _OLDEST_IN_USE:
                by_rule.setdefault(out.rule, ([], out.cause))[0].append(
                    _label(out.compute_capability)
                )
        for labels, cause in by_rule.values():
            cells.setdefault((", ".join(labels), cause), []).append(each.cell.id)
    if cells:
        say("")
    for (gpus, cause), ids in cells.items():
        say(f"not for {gpus}: {cause}")
        say(f"  in {', '.join(ids)}", "dim")


def _label(capability: str) -> str:
    """By a GPU that people know: `H100 (sm_90)`."""
    name, known = architecture_gpu(capability).name, facts().architectures[capability].gpus
    best = next((gpu for gpu in (*_BEST_KNOWN, *known) if gpu in known), None)
    return f"{best} ({name})" if best else name
