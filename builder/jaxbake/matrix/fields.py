"""The shapes that a key's value can have: how each is read, and what editors are told."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from pydantic import BeforeValidator, PlainValidator

from jaxbake.errors import BadValue
from jaxbake.matrix.versions import NONE, is_nothing
from jaxbake.matrix.wording import suggestion
from jaxbake.text import quoted

MAX_TEXT = 1_000
_MOST_NAMES = 500  # looking up a GPU is the slowest step of reading

T = TypeVar("T")


def clean_text(value: object) -> str:
    """One value as trimmed text; empty for null."""
    if isinstance(value, dict):
        raise BadValue(
            "expected a value, found a mapping",
            "Check the indentation, and quote text that has `: ` in it.",
        )
    if isinstance(value, list | tuple):
        raise BadValue(
            "expected one value, found a list", "Give one; for another, add another entry."
        )
    if isinstance(value, float):
        raise BadValue(f"{value} is a number, which drops the 0 of 3.10", "Give it as text.")
    text = "" if value is None else str(value).strip()
    if len(text) > MAX_TEXT:
        raise BadValue(f"{quoted(text)} is over {MAX_TEXT:,} characters long", "Shorten it.")
    if not text.isprintable():
        raise BadValue(
            f"{quoted(text)} holds a line break or an invisible character",
            "Write it on one line; several values go in a list.",
        )
    if any(quote in text for quote in "\u2018\u201c\u201d\u201e"):
        raise BadValue(f"{quoted(text)} has curly quotes", 'Use straight ones (") or none.')
    return text


def one(read: Callable[[str], T]) -> PlainValidator:
    """A single value. `read` decides what an empty one means."""
    remembered = lru_cache(maxsize=4096)(read)
    return PlainValidator(lambda value: remembered(clean_text(value)))


def optional(read: Callable[[str], T]) -> PlainValidator:
    return one(lambda text: None if is_nothing(text) else read(text))


def word(read: Callable[[str], T]) -> PlainValidator:
    """Optional text that is no switch, so that `no`, `off` and `false` are words like others."""
    return one(lambda text: None if text.lower() in ("", NONE) else read(text))


def named(read: Callable[[str], T]) -> PlainValidator:
    """An optional name or path."""
    return optional(lambda text: read(_no_slip(text)))


def _no_slip(text: str) -> str:
    """A key's only value. `true` or `3.12` would pass for a name, but is a slip."""
    if re.fullmatch(r"true|yes|on|[0-9][0-9.]*", text.lower()):
        raise BadValue(
            f"expected a name, found {quoted(text)}",
            "Name what to use, or remove the key. If that is its name, write it in full: as "
            "./path, as image:tag or in a [list].",
        )
    return text


def choice(*choices: str) -> Callable[[str], str]:
    """A reader of one of these words. The first is the default."""

    def read(text: str) -> str:
        if text and text.lower() not in choices:
            raise BadValue(f"{quoted(text)} is not a choice", suggestion(text, choices))
        return text.lower() or choices[0]

    return read


def _axis_values(value: object) -> object:
    if value == []:
        raise BadValue(
            "the list is empty, which leaves no cell", "Give a value, or remove the key."
        )
    return value if isinstance(value, list | tuple) else [value]


def _items(value: object) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    return [] if is_nothing(clean_text(value)) else [value]


def _names(value: object) -> list[Any]:
    return _items(_no_slip(value) if isinstance(value, str) else value)


def _gpus(value: object) -> list[Any]:
    return _comma_separated(value) if _items(value) else []


def _comma_separated(value: object) -> list[Any]:
    if isinstance(value, str):
        names = [part for part in clean_text(value).split(",") if part.strip()]
    else:
        names = _items(value)
    if len(names) > _MOST_NAMES:
        raise BadValue(f"the list is over the limit of {_MOST_NAMES} names", "Shorten it.")
    return names


def _entries(value: object) -> object:
    if isinstance(value, dict):
        raise BadValue("expected a list, found a mapping", "Start each entry with `- `.")
    return [] if value is None else value


AXIS = BeforeValidator(_axis_values)
ITEMS = BeforeValidator(_names)
GPUS = BeforeValidator(_gpus)
COMMA_SEPARATED = BeforeValidator(_comma_separated)
ENTRIES = BeforeValidator(_entries)
