"""YAML as plain data that remembers its lines.

The data is built from parser events, not by a YAML loader, for three reasons: every scalar stays
text (`9.10`, `no`), a repeated key is seen, and the limits hold before anything is expanded.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import yaml

from jaxbake.errors import BadInput
from jaxbake.matrix.source import read_source
from jaxbake.matrix.syntax import QUOTE_RANGES, syntax_error
from jaxbake.matrix.wording import at_line, suggestion
from jaxbake.text import quoted

MAX_LEVELS = 20
MAX_CELLS = 5_000
MAX_VALUES = 200_000

_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_NULL_TAG = "tag:yaml.org,2002:null"
_PLAIN_TAGS = frozenset(
    f"tag:yaml.org,2002:{name}"
    for name in ("str", "int", "float", "bool", "null", "seq", "map", "merge")
)
_MERGE = "<<"
_LONGEST_KEY = 200
_TOO_DEEP = (
    f"the nesting is over the limit of {MAX_LEVELS} levels, with aliases expanded",
    "A matrix needs four levels: look for brackets that are not closed.",
)


class Table(dict[str, "Value"]):
    """A mapping with lower-case keys, but for the names of variables."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self.spellings: dict[str, str] = {}  # each key as it was written


class Items(list["Value"]):
    def __init__(self, indent: int | None) -> None:
        self.lines: list[int] = []
        self.indent = indent  # of the dashes; None in brackets


Value: TypeAlias = Table | Items | str | None


class _Node(NamedTuple):
    value: Value
    levels: int


def read_document(path: Path) -> Value:
    text = read_source(path)
    # libyaml takes quadratic time over these before it yields its first event.
    if directive := re.search(r"^%TAG", text, re.MULTILINE):
        line = text.count("\n", 0, directive.start()) + 1
        raise at_line(path, line, "a matrix has no custom YAML tags", "Remove the %TAG line.")
    try:
        return _Builder(path, yaml.parse(text, Loader=_PARSER)).document()
    except (yaml.YAMLError, ValueError, OverflowError) as error:  # the last two: wild escapes
        if isinstance(error, yaml.MarkedYAMLError) and "nesting depth" in (error.problem or ""):
            # Newer libyaml looks ahead, and meets its own limit before we meet ours.
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise at_line(path, line, *_TOO_DEEP) from None
        raise syntax_error(path, text, error) from None


def line_of(root: Value, steps: Iterable[str | int]) -> int:
    """The line of the deepest value that the keys and positions lead to."""
    line, value = 1, root
    for step in steps:
        if isinstance(value, Table) and isinstance(step, str) and step in value:
            line, value = value.lines[step], value[step]
            continue
        if isinstance(value, Items) and isinstance(step, int) and step < len(value):
            line, value = value.lines[step], value[step]
    return line


class _Builder:
    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self._path = path
        self._events = events
        self._values = 0  # so far, an alias counting as all that it stands for
        self._anchors: dict[str, tuple[_Node, int] | None] = {}  # None while it is open

    def document(self) -> Value:
        found: Value = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._node(next(self._events), 0).value
                if found is not None and value is not None:
                    raise self._error(
                        event,
                        "a second YAML document starts here, and a matrix is one document",
                        "Remove the `---` and put all entries in one `images` list.",
                    )
                found = value if found is None else found
        return found

    def _node(self, event: Any, level: int, keeps_case: bool = False) -> _Node:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, level)
        if event.tag is not None and event.tag not in _PLAIN_TAGS:
            raise self._error(
                event,
                f"{quoted(event.tag)} is read as a YAML tag, and a matrix has no custom tags",
                f"Remove it. {QUOTE_RANGES}",
            )
        values_before = self._values
        self._count(event, 1)
        if event.anchor:
            self._anchors[event.anchor] = None
        if isinstance(event, yaml.ScalarEvent):
            node = _Node(self._scalar(event), 0)
        else:
            self._check_levels(event, level + 1)
            is_table = isinstance(event, yaml.MappingStartEvent)
            node = self._table(level + 1, keeps_case) if is_table else self._items(event, level + 1)
        if event.anchor:
            self._anchors[event.anchor] = (node, self._values - values_before)
        return node

    def _scalar(self, event: Any) -> str | None:
        text: str = event.value
        if event.style == ">" and not text.strip():
            # `cudnn: >8` is valid YAML, and would silently mean `auto`.
            raise self._error(event, "YAML reads this `>` as an empty block of text", QUOTE_RANGES)
        unquoted = not event.style and event.tag in (None, _NULL_TAG)
        return None if unquoted and text in _NULLS else text

    def _alias(self, event: Any, level: int) -> _Node:
        name = quoted(f"*{event.anchor}")
        if event.anchor not in self._anchors:
            raise self._error(
                event,
                f"the alias {name} has no anchor above it",
                suggestion(event.anchor, list(self._anchors)[-100:])
                if self._anchors
                else "Mark the value with `&name` first, or quote text that starts with `*`.",
            )
        if (anchored := self._anchors[event.anchor]) is None:
            raise self._error(
                event, f"the alias {name} is inside its own anchor", "Remove the recursive alias."
            )
        node, values = anchored
        self._count(event, values)
        self._check_levels(event, level + node.levels)
        return node

    def _items(self, start: Any, level: int) -> _Node:
        items, levels = Items(None if start.flow_style else start.start_mark.column), 0
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            node = self._node(event, level)
            items.append(node.value)
            items.lines.append(event.start_mark.line + 1)
            levels = max(levels, node.levels)
        return _Node(items, levels + 1)

    def _table(self, level: int, keeps_case: bool) -> _Node:
        table, levels = Table(), 0
        merged: list[Table] = []
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._key(event, level, table, keeps_case)
            node = self._node(next(self._events), level, keeps_case=key == "env")
            if key == _MERGE:
                merged += self._merge_sources(event, node.value)
                levels = max(levels, node.levels - (2 if isinstance(node.value, Items) else 1))
            else:
                table[key] = node.value
                table.lines[key] = event.start_mark.line + 1
                levels = max(levels, node.levels)
        for source in merged:
            for key, value in source.items():
                table.setdefault(key, value)
                table.lines.setdefault(key, source.lines[key])
                table.spellings.setdefault(key, source.spellings[key])
        return _Node(table, levels + 1)

    def _key(self, event: Any, level: int, table: Table, keeps_case: bool) -> str:
        written = self._node(event, level).value
        if not isinstance(written, str) or len(written) > _LONGEST_KEY:
            raise self._error(
                event,
                "a key must be a word",
                "Write `key: value`. Templates such as `{{ name }}` are not filled in.",
            )
        key = written.strip() if keeps_case else written.strip().lower()
        table.spellings[key] = written.strip()
        if key in table:
            raise self._error(
                event,
                f"the key {quoted(key)} is repeated: it is also on line {table.lines[key]}",
                "Keep one. For several values write a list; start a new entry with `- `.",
            )
        return key

    def _merge_sources(self, event: Any, value: Value) -> list[Table]:
        sources = value if isinstance(value, Items) else [value]
        tables = [source for source in sources if isinstance(source, Table)]
        if len(tables) < len(sources):
            raise self._error(
                event, "`<<` merges mappings only", "Write `<<: *name` or `<<: [*one, *other]`."
            )
        return tables

    def _count(self, event: Any, values: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise self._error(
                event,
                f"the file is over the limit of {MAX_VALUES:,} values, with aliases expanded",
                f"Put shared values in `defaults`, and keep to {MAX_CELLS:,} cells a matrix.",
            )

    def _check_levels(self, event: Any, levels: int) -> None:
        if levels > MAX_LEVELS:
            raise self._error(event, *_TOO_DEEP)

    def _error(self, event: Any, cause: str, way_out: str) -> BadInput:
        return at_line(self._path, event.start_mark.line + 1, cause, way_out)
