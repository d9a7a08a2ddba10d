"""Pieces that the matrix's error messages share."""

import difflib
from collections.abc import Iterable
from pathlib import Path

from jaxbake.errors import BadInput
from jaxbake.text import LONGEST_QUOTE

_MOST_CHOICES = 30


def at_line(path: Path, line: int, cause: str, way_out: str = "") -> BadInput:
    return BadInput(f"{path}, line {line}: {cause}", way_out)


def listing(choices: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(choices))
    left_off = len(distinct) - _MOST_CHOICES
    return ", ".join(distinct[:_MOST_CHOICES]) + (f" and {left_off} more" if left_off > 0 else "")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The nearest spelling, if there is one, and then all choices."""
    by_lower = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(word[:LONGEST_QUOTE].lower(), by_lower, n=1)
    guess = f"Did you mean {by_lower[near[0]]!r}? " if near else ""
    return f"{guess}The choices are: {listing(by_lower.values())}."
