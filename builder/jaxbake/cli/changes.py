"""`jaxbake changes`."""

from typing import Annotated

import typer

from jaxbake.ci.lock_diff import BaseCommit, lock_changes
from jaxbake.cli import github, options
from jaxbake.cli.console import say
from jaxbake.lock.model import Lock
from jaxbake.render.store import stored_locks


def changes(
    matrix_file: options.MatrixFile = None,
    since: Annotated[str, typer.Option(metavar="COMMIT", help="What to compare with.")] = "HEAD",
) -> None:
    """Print how the locks differ from a git commit's, as Markdown tables."""
    matrix = options.open_matrix(matrix_file)
    base = BaseCommit(matrix, since)
    locks = stored_locks(matrix, matrix.cells)
    changed = base.changed_cells(list(locks))
    blocks = [_block(base.lock(id_), lock) for id_, lock in locks.items() if id_ in changed]
    text = "\n\n".join(blocks) or "No lock has changed."
    say(text)
    github.summarize("Changes to the locks", text)


def _block(before: Lock | None, after: Lock) -> str:
    title = f"#### {github.plain(after.id)}\n\n"
    if before is None:
        return f"{title}New: JAX {after.main.versions['jax']}, cuDNN {after.cudnn}."
    rows = lock_changes(before, after)
    if not rows:
        return f"{title}The same versions, in other files or with other scripts."
    return title + github.table(("what", "before", "after"), rows)
