"""Telling a project's file that is damaged from a fault of ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from jaxbake.errors import BadInput
from jaxbake.formats import parse_toml, parse_yaml
from jaxbake.redaction import redact

MOST_RELEASES = 100  # of one package in a lock: each dependency on it is held against them all
_SHAPE = (TypeError, AttributeError, IndexError)


@contextmanager
def damage_in(path: Path, kind: str, way_out: str) -> Iterator[None]:
    """Around code that takes the file's values to be what its format says."""
    try:
        yield
    except (KeyError, ValueError, RecursionError, ExceptionGroup, *_SHAPE) as error:
        raise BadInput(
            f"`project`: {path} is a damaged {kind}: {_cause(error)}.", way_out
        ) from None


def _cause(error: Exception) -> str:
    if isinstance(error, ExceptionGroup):
        return _cause(error.exceptions[0])
    if isinstance(error, KeyError):
        return f"{redact(str(error))[:200]} is missing"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    cause = redact(str(error)[:16_000]).partition("\n")[0][:200].rstrip(".")
    return f"a value has the wrong type ({cause})" if isinstance(error, _SHAPE) else cause


@lru_cache(maxsize=8)  # a search reads the same files again and again
def toml_of(text: str) -> dict[str, Any]:
    """Shared, so not to be changed."""
    return parse_toml(text)


@lru_cache(maxsize=4)
def yaml_of(text: str) -> Any:
    return parse_yaml(text, as_strings=True)


def strings(value: object, name: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise ValueError(f"`{name}` is not a list of strings")
    return value
