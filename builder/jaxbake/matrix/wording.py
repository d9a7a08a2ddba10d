"""Pieces that the matrix's error messages share."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path

from jaxbake.errors import BadInput

_LONGEST_QUOTE = 80
_MOST_CHOICES = 30


class BadValue(BadInput, ValueError):
    """A wrong value whose place in the file is not known yet. Pydantic adds that."""


def at_line(path: Path, line: int, cause: str, way_out: str = "") -> BadInput:
    return BadInput(f"{path}, line {line}: {cause}", way_out)


def quoted(text: str) -> str:
    """The user's text, fit for a message: short, on one line, without credentials."""
    if "@" in text.replace("@sha256:", ""):
        before, _, after = text.rpartition("@")
        if "://" in before:
            text = f"{before.partition('://')[0]}://***@{after}"
        elif ":" in before:
            text = f"***@{after}"
    text = re.sub(r"(?s)\?.*=.*", "?***", text[: 4 * _LONGEST_QUOTE])
    text = text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
    # A full-width or Cyrillic letter can look just like the one that was meant.
    odd = next((character for character in text if not character.isascii()), None)
    return repr(text) + (f" (with the non-ASCII character U+{ord(odd):04X})" if odd else "")


def listing(choices: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(choices))
    left_off = len(distinct) - _MOST_CHOICES
    return ", ".join(distinct[:_MOST_CHOICES]) + (f" and {left_off} more" if left_off > 0 else "")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The nearest spelling, if there is one, and then all choices."""
    by_lower = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(word[:_LONGEST_QUOTE].lower(), by_lower, n=1)
    guess = f"Did you mean {by_lower[near[0]]!r}? " if near else ""
    return f"{guess}The choices are: {listing(by_lower.values())}."
