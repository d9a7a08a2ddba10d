"""`jaxbake ci-matrix`."""

import json
from typing import Annotated

import typer

from jaxbake.ci.fanout import released_cells, runners_for
from jaxbake.ci.history import History
from jaxbake.cli import github, options
from jaxbake.cli.console import say
from jaxbake.cli.progress import choose_progress
from jaxbake.errors import BadInput, CheckFailed
from jaxbake.lock.model import Lock
from jaxbake.matrix import Cell, Matrix, Runner, Selectors
from jaxbake.oci.references import Reference
from jaxbake.oci.registry.repository import Repository
from jaxbake.render.store import is_fresh, stored_locks

_MOST_JOBS = 256  # in one matrix of GitHub's


@options.with_selectors
def ci_matrix(
    selectors: Selectors,
    matrix_file: options.MatrixFile = None,
    repository: options.Repository = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="COMMIT", help="Only cells that changed since then; asks git, not a registry."
        ),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Released cells too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Print the cells that are not released yet, with their runners, as a GitHub Actions matrix."""
    matrix, cells = options.selection(matrix_file, selectors)
    if since is not None and (everything or repository):
        raise BadInput("--since cannot go with --all or --repository.", "Give one of them.")
    name = options.repository(matrix, repository)
    locks, stale = _locks(matrix, cells)
    done: dict[str, str] = {}
    if since is not None:
        changed = History(matrix, since).changed_cells([cell.id for cell in cells]) | stale
        done = {cell.id: "unchanged" for cell in cells if cell.id not in changed}
    elif not (everything or Reference(name).is_local):
        with Repository(name, choose_progress()) as source:
            done = dict.fromkeys(released_cells(source, locks, matrix.path.parent), "released")

    items, rows = [], []
    for lock in locks:
        runners, reasons = runners_for(lock, matrix.runners)
        rows.append((lock.id, done.get(lock.id) or _fate(runners, reasons)))
        if lock.id not in done:
            items.append({"id": lock.id, "runners": [_runner(runner) for runner in runners]})
    for row in rows:
        say(": ".join(row), stderr=True)
    if len(items) > _MOST_JOBS:
        say(f"GitHub runs {_MOST_JOBS} jobs of a matrix at most: use selectors.", "yellow", True)
    github.summarize("Cells", github.table(("cell", "plan"), rows))
    github.set_output("matrix", {"include": items})
    github.set_output("count", len(items))
    say(json.dumps({"include": items}))


def _locks(matrix: Matrix, cells: tuple[Cell, ...]) -> tuple[list[Lock], set[str]]:
    """A stale cell is resolved as `build` would resolve it. Also returns the ids of those."""
    locks = stored_locks(matrix, cells)
    stale = [cell for cell in cells if cell.id not in locks or not is_fresh(locks[cell.id], cell)]
    if stale:
        from jaxbake.pipeline.locking import pin_bases, plan_matrix  # slow, and seldom needed

        for plan in pin_bases(matrix, plan_matrix(matrix, stale)):
            if plan.lock is None:
                raise CheckFailed(
                    f"The cell {plan.cell.id} is refused.", "`jaxbake plan` says why."
                )
            say(f"{plan.cell.id} has no fresh lock: run `jaxbake lock`.", "yellow", stderr=True)
            locks[plan.cell.id] = plan.lock
    return [locks[cell.id] for cell in cells], {cell.id for cell in stale}


def _fate(runners: list[Runner], reasons: list[str]) -> str:
    if runners:
        return "to build; a release is verified on " + ", ".join(it.gpu.name for it in runners)
    why = "; ".join(dict.fromkeys(reasons)) or "the matrix has no `runners`"
    return f"to build; it will stay a candidate, since {why}"


def _runner(runner: Runner) -> dict[str, object]:
    return {"labels": runner.labels, "gpu": runner.gpu.name, "driver": runner.driver}
