"""The values of the application's keys. Only a command ever reaches a shell."""

import posixpath
import re
import shlex

from jaxbake.errors import BadValue
from jaxbake.matrix.document import Table
from jaxbake.matrix.fields import clean_text
from jaxbake.matrix.variables import check_variable
from jaxbake.matrix.versions import NONE
from jaxbake.text import quoted

MAX_COMMAND = 10_000
_MOST_ITEMS = 200
_SHELL_SYNTAX = re.compile(r"[|&;<>`]|\$[\w({]")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""")


def commands(value: object) -> tuple[str, ...]:
    """Shell commands, each of one line or several. `false` is one, so that it can only fail."""
    if isinstance(value, str) and value.strip().lower() == NONE:
        return ()
    texts = (_verbatim(item, also="\n\t").strip() for item in _items(value))
    return tuple(filter(None, texts))


def arguments(value: object) -> tuple[str, ...]:
    """A list is taken as it is. A text is split into words as a shell would, and no more."""
    if isinstance(value, list | tuple):
        words = tuple(_verbatim(item, also="\n\t") for item in _items(value))
        if words and not words[0].strip():
            raise BadValue("its first word is empty", "Start with the program: [python, train.py].")
        return words
    text = _verbatim(value, also="\n\t").strip()
    try:
        words = () if text.lower() == NONE else tuple(shlex.split(text))
    except ValueError as error:
        raise BadValue(
            f"{quoted(text)} cannot be split into words: {str(error).lower()}",
            "Write it as a list: [python, train.py].",
        ) from None
    if syntax := _SHELL_SYNTAX.search(_QUOTED.sub("", text)):
        raise BadValue(
            f"{quoted(text)} has {quoted(syntax[0])}, and no shell reads it",
            'For a shell write [sh, -c, "..."]. In any list each item stays as it is.',
        )
    return words


def variables(value: object) -> tuple[tuple[str, str], ...]:
    """A mapping, or `NAME=value` texts."""
    if isinstance(value, dict):
        spelled = value.spellings if isinstance(value, Table) else {}
        # The names that a merge key brings come last, and give way.
        pairs = [(str(spelled.get(name, name)), _verbatim(it)) for name, it in value.items()]
        _items(pairs)
    elif isinstance(value, str) and value.strip().lower() in ("", NONE):
        pairs = []
    else:
        pairs = [_assignment(_verbatim(item)) for item in _items(value)]
        if len(dict(pairs)) < len(pairs):
            raise BadValue("a variable is set twice", "Keep one of its values.")
    found: dict[str, str] = {}
    for name, text in pairs:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise BadValue(
                f"{quoted(name.partition('=')[0])} is not the name of a variable",
                "Write `NAME: value`, with letters, digits and `_` in the name.",
            )
        check_variable(name, found.setdefault(name, text))
    return tuple(found.items())


def workdir(text: str) -> str:
    if text.startswith(("~", "$", "-")) or "\\" in text:
        raise BadValue(
            f"{quoted(text)} is not a plain path",
            "Write a folder of the image, such as /app/src. Nothing in it is expanded.",
        )
    return posixpath.normpath(re.sub("^/+", "/", text))


def user(text: str) -> str:
    one = r"([A-Za-z_][\w.-]{0,31}|[0-9]{1,9})"
    if not re.fullmatch(f"{one}(:{one})?", text, re.ASCII):
        raise BadValue(
            f"{quoted(text)} is not a user",
            'Write a name or a number, with or without a group: "1000:1000".',
        )
    return text


def _assignment(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not has_value:
        raise BadValue(
            f"{quoted(text)} has no value",
            "Write NAME=value. The host's variables are not passed on: `jaxbake run -e` does that.",
        )
    return name.strip(), value


def _items(value: object) -> list[object]:
    items = list(value) if isinstance(value, list | tuple) else [] if value is None else [value]
    if len(items) > _MOST_ITEMS:
        raise BadValue(f"the list is over the limit of {_MOST_ITEMS} items", "Shorten it.")
    return items


def _verbatim(value: object, also: str = "") -> str:
    """`also` has the control characters that it may hold."""
    if not isinstance(value, str):
        return clean_text(value)
    text = value.rstrip("\n")  # as a block of YAML ends
    if len(text) > MAX_COMMAND:
        raise BadValue(
            f"{quoted(text)} is over {MAX_COMMAND:,} characters long", "Put it in a file."
        )
    if not all(character.isprintable() or character in also for character in text):
        raise BadValue(
            f"{quoted(text)} holds {'' if also else 'a line break or '}an invisible character",
            "Remove it. After `>-`, YAML joins several lines into one.",
        )
    return text
