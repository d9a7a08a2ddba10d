"""Pieces that the matrix's error messages share."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path

from jaxbake.errors import BadInput
from jaxbake.text import LONGEST_QUOTE

_MOST_CHOICES = 40
_ALIKE = 0.75  # one wrong letter in four


def at_line(path: Path, line: int, cause: str, way_out: str = "") -> BadInput:
    return BadInput(f"{path}, line {line}: {cause}", way_out)


def listing(choices: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(choices))
    left_off = len(distinct) - _MOST_CHOICES
    return ", ".join(distinct[:_MOST_CHOICES]) + (f" and {left_off} more" if left_off > 0 else "")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The nearest spelling, if there is one, and then all choices."""
    by_lower = {choice.lower(): choice for choice in choices}
    near = _slip_for(word[:LONGEST_QUOTE].lower(), list(by_lower))
    guess = f"Did you mean {by_lower[near]!r}? " if near else ""
    return f"{guess}The choices are: {listing(by_lower.values())}."


def _slip_for(word: str, choices: list[str]) -> str | None:
    """A slip of the keys, or a choice with a word beside it. Not a word that only looks alike."""
    close = difflib.get_close_matches(word, choices, n=1, cutoff=_ALIKE)
    shuffled = [choice for choice in choices if sorted(choice) == sorted(word)]
    within = [part for part in re.split(r"[-_ ]", word) if part in choices]
    return next(iter([*shuffled, *close, *within]), None)
