"""The type of a list in a file's model."""

from typing import Annotated, TypeVar

from pydantic import FailFast

_T = TypeVar("_T")
# A huge list of wrong values must not cost an error each.
Many = Annotated[tuple[_T, ...], FailFast()]
