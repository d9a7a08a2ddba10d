"""TOML, INI, YAML and JSON, less the shapes that make their parsers crash or take quadratic time.

Each raises ValueError for what it cannot read, without the line's text: it may hold a password.
"""

import configparser
import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from jaxbake.patterns import possessive
from jaxbake.text import as_text

_MOST_INI_LINES = 10_000
MOST_VALUES = 1_000_000  # each takes far more memory than its text
_MOST_YAML_VALUES = 500_000
_MOST_ALIASES = 20
_MOST_LEVELS = 50
_QUOTED = possessive(r'[^"\\\n]|\\.')
_KEY_PART = rf"""(?:[\w-]++|"{_QUOTED}"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+{_KEY_PART}[ \t]*+){{{_MOST_LEVELS}}}")
_LONG_GAP = re.compile(r"([^\S\n]{40})[^\S\n]+")
_TOO_DEEP = "it is nested too deeply"


def with_short_gaps(text: str) -> str:
    """No format gives a meaning to so many spaces, and patterns go back and forth over them."""
    return _LONG_GAP.sub(r"\1", text)


def json_text(content: bytes) -> str:
    """For a model that parses JSON itself."""
    return _few_values(as_text(content))


def parse_json(content: bytes) -> Any:
    with _nesting():
        return json.loads(json_text(content))


def parse_toml(text: str) -> dict[str, Any]:
    if _DEEP_KEY.search(text):
        raise ValueError(_TOO_DEEP)
    with _nesting():
        return tomllib.loads(_few_values(text))


def parse_ini(text: str) -> configparser.RawConfigParser:
    if text.count("\n") > _MOST_INI_LINES:
        raise ValueError(f"it has over {_MOST_INI_LINES:,} lines")
    parser = configparser.RawConfigParser(inline_comment_prefixes=("#",))
    try:
        parser.read_string(with_short_gaps(text))
    except configparser.Error as error:
        line = getattr(error, "lineno", None) or getattr(error, "errors", [[1]])[0][0]
        raise ValueError(f"line {line} is not valid INI") from error
    return parser


def parse_yaml(text: str, as_strings: bool = False) -> Any:
    """For other programs' files. The matrix has a reader of its own, which remembers lines.

    With `as_strings`, a version such as 3.10 stays as it is written.
    """
    import yaml

    # libyaml is ten times as fast, which counts for a lock.
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader) if as_strings else yaml.SafeLoader
    aliases = levels = 0
    try:
        for count, event in enumerate(yaml.parse(text, loader)):
            if count > _MOST_YAML_VALUES:
                raise ValueError(f"it has over {_MOST_YAML_VALUES:,} values")
            aliases += isinstance(event, yaml.AliasEvent)
            levels += isinstance(event, yaml.CollectionStartEvent)
            levels -= isinstance(event, yaml.CollectionEndEvent)
            if aliases > _MOST_ALIASES or levels > _MOST_LEVELS:
                raise ValueError(_TOO_DEEP)
        return yaml.load(text, loader)
    except (yaml.YAMLError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}" if mark else "it"
        raise ValueError(f"{place} is not valid YAML") from error


def has_too_many_values(text: str) -> bool:
    return sum(map(text.count, ",[{")) > MOST_VALUES


def _few_values(text: str) -> str:
    if has_too_many_values(text):
        raise ValueError(f"it has over {MOST_VALUES:,} values")
    return text


@contextmanager
def _nesting() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
