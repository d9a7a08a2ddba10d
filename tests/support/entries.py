"""A cell from a matrix entry, with no file."""

from pathlib import Path

from pydantic import ValidationError

from jaxbake.errors import BadInput
from jaxbake.matrix.cell import AXES
from jaxbake.matrix.checking import explain
from jaxbake.matrix.load import expand
from jaxbake.matrix.models import Entry, MatrixFile


def cell_from_entry(entry, folder=Path()):
    """The inverse of `Cell.entry()`, with the checks that a file's entry gets."""
    try:
        [checked] = MatrixFile.model_validate({"images": [dict(entry)]}).images
    except ValidationError as error:
        raise BadInput(*explain(error.errors()[0])) from None
    if several := [axis for axis in AXES if len(getattr(checked, axis)) > 1]:
        raise BadInput(f"{several[0]}: a list makes several cells", "Give one value.")
    if not (cells := expand(checked, Entry.model_validate({}), folder)):
        raise BadInput("the entry has no `cuda`")
    return cells[0]
