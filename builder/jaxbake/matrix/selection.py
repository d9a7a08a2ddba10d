"""Choosing cells from the command line."""

import fnmatch
from dataclasses import dataclass

from jaxbake.errors import BadInput
from jaxbake.matrix.cell import AXES, Cell, format_entry
from jaxbake.matrix.fields import choice, clean_text
from jaxbake.matrix.load import Matrix, expand
from jaxbake.matrix.matching import CellIndex, Demands, describe
from jaxbake.matrix.models import FLAVORS, Entry
from jaxbake.matrix.versions import AUTO, axis_version, cuda_prefix
from jaxbake.matrix.wording import suggestion
from jaxbake.text import quoted


@dataclass(frozen=True)
class Selectors:
    """Each as the user typed it. None or empty selects all."""

    cuda: str | None = None
    cudnn: str | None = None
    jax: str | None = None
    torch: str | None = None
    python: str | None = None
    flavor: str | None = None
    id: str | None = None


def select(matrix: Matrix, selectors: Selectors) -> tuple[Cell, ...]:
    """The cells that fit every selector, in the file's order. Never none."""
    demands = {
        axis: (normalised(axis, text),)
        for axis in AXES
        if (text := (getattr(selectors, axis) or "").strip())
    }
    pattern = (selectors.id or "").strip()
    index = CellIndex(_with_id(matrix, pattern) if pattern else matrix.cells)
    if chosen := index.meeting(demands):
        return index.cells(chosen)
    if pattern:
        raise BadInput(
            f"{matrix.path}: no cell with the id {quoted(pattern)} has {describe(demands)}",
            index.choices(demands),
        )
    raise BadInput(
        f"{matrix.path}: no cell has {describe(demands)}",
        f"{index.choices(demands)}\n{_how_to_add(matrix, index, demands)}",
    )


def normalised(axis: str, text: str) -> str:
    try:
        text = clean_text(text)
        if axis == "flavor":
            return choice(*FLAVORS)(text)
        return cuda_prefix(text) if axis == "cuda" else axis_version(text, axis)
    except BadInput as error:
        raise BadInput(f"--{axis}: {error.cause}", error.way_out) from None


def _with_id(matrix: Matrix, pattern: str) -> tuple[Cell, ...]:
    glob = pattern.lower().rstrip("/").removeprefix("images/")  # as a shell completes it
    cells = tuple(cell for cell in matrix.cells if fnmatch.fnmatchcase(cell.id.lower(), glob))
    if not cells:
        raise BadInput(
            f"{matrix.path}: no cell has the id {quoted(pattern)}",
            suggestion(pattern, (cell.id for cell in matrix.cells))
            + "\nA quoted glob such as 'cuda12.*' selects several.",
        )
    return cells


def _how_to_add(matrix: Matrix, index: CellIndex, demands: Demands) -> str:
    entry = {key: values[0] for key, values in demands.items()}
    cuda = entry.pop("cuda", "")
    if "." not in cuda and cuda != AUTO:
        # An entry needs a whole release: borrow one that the matrix uses.
        users = index.cells(index.having("cuda", cuda) if cuda else index.everything)
        cuda = users[0].cuda if users else f"{cuda}.0"
    entry = {"cuda": cuda, **entry}
    added = CellIndex(expand(Entry.model_validate(entry), matrix.defaults, matrix.path.parent))
    left = added.everything
    for exclusion in matrix.exclusions:
        left &= ~added.meeting(exclusion.demands)
        if not left:
            return f"The exclude on line {exclusion.line} removes such cells."
    return f"To add it, put this under `images`:\n{' ' * matrix.indent}- {format_entry(entry)}"
