"""The arguments of `setup()` in a setup.py, as far as they can be told without running it."""

import ast
import warnings
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

_MOST_VALUES = 100_000  # each takes a kilobyte as a syntax tree
_MOST_STEPS = 200_000
_CHANGES = ("append", "extend", "insert", "remove", "update")


@dataclass(frozen=True)
class Computed:
    """Stands for a value, or a part of a list, that only running the script would give."""

    texts: tuple[str, ...] = ()  # the strings that go into it, such as the name of a file


def setup_arguments(script: str) -> dict[str, Any]:
    """Raises ValueError for a script that cannot be parsed."""
    if sum(map(script.count, ",;\n")) > _MOST_VALUES:
        raise ValueError(f"it has over {_MOST_VALUES:,} values")
    try:
        with warnings.catch_warnings(action="ignore"):  # of its escape sequences
            return _Script(ast.parse(script)).arguments()
    except SyntaxError as error:
        raise ValueError(f"line {error.lineno or 1} is not valid Python") from None
    except (RecursionError, MemoryError):
        raise ValueError("it is nested too deeply") from None


class _Script:
    def __init__(self, tree: ast.Module) -> None:
        self._nodes = list(ast.walk(tree))
        self._steps = 0
        self._tables: dict[str, dict[Any, Any]] = {}  # as far as they are filled in
        self._bound: dict[str, list[ast.AST]] = defaultdict(list)
        self._changes: dict[str, list[ast.AST]] = defaultdict(list)
        self._items: dict[str, list[tuple[ast.expr, ast.expr]]] = defaultdict(list)
        for node in self._nodes:
            self._note(node)

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.Assign([ast.Subscript(ast.Name(name), key)], value):
                self._items[name].append((key, value))
            case ast.Assign([ast.Name(name), *_], value):
                self._bound[name].append(value)
            case ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                self._bound[name].append(value)
            case ast.withitem(value, ast.Name(name)) | ast.For(ast.Name(name), value):
                self._changes[name].append(value)
            case ast.AugAssign(ast.Name(name)) | ast.FunctionDef(name):
                self._changes[name].append(node)
            case ast.Call(ast.Attribute(ast.Name(name), method)) if method in _CHANGES:
                self._changes[name].append(node)

    def arguments(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for node in self._nodes:
            match node:
                case ast.Call(ast.Name(name) | ast.Attribute(attr=name)) if name.endswith("setup"):
                    found |= self._keywords(node, ())
        return found

    def _keywords(self, call: ast.Call, names: tuple[str, ...]) -> dict[Any, Any]:
        pairs = [(each.arg and ast.Constant(each.arg), each.value) for each in call.keywords]
        return self._mapping(pairs, names)

    def _mapping(self, pairs: list[Any], names: tuple[str, ...]) -> dict[Any, Any]:
        """A pair without a key is `**value`. Keys that are not known go under `Computed()`."""
        found: dict[Any, Any] = {}
        for key, node in pairs:
            name, value = key and self._value(key, names), self._value(node, names)
            if not key and isinstance(value, dict):
                found |= value
            else:
                found[name if isinstance(name, str) else Computed()] = value
        return found

    def _value(self, node: ast.AST, names: tuple[str, ...]) -> Any:
        """`names` are those being looked up, which would else lead in a circle."""
        self._step()
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name not in names and self._bound.get(name):
                return self._named(node, name, (*names, name))
            case ast.Name(name) if name in self._tables:
                return self._tables[name]
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                found: list[Any] = []
                for item in items:
                    if isinstance(item, ast.Starred):
                        found += self._counted(_as_list(self._value(item.value, names)))
                    else:
                        found.append(self._value(item, names))
                return found
            case ast.Dict(keys, values):
                return self._mapping(list(zip(keys, values, strict=True)), names)
            case ast.Call(ast.Name("dict"), []):
                return self._keywords(node, names)
            case ast.Call(ast.Name("list" | "tuple" | "set" | "sorted"), [inner]):
                if isinstance(items := self._value(inner, names), list):
                    return items
            case ast.Call(ast.Attribute(inner, "split" | "splitlines" | "strip")):
                if isinstance(text := self._value(inner, names), str) and "\n" in text:
                    return text  # setuptools takes such text as lines anyway
            case ast.BinOp(left, ast.Add(), right):
                first, second = self._value(left, names), self._value(right, names)
                if isinstance(first, list) or isinstance(second, list):
                    return self._counted([*_as_list(first), *_as_list(second)])
            case ast.Subscript(inner, key):
                table, name = self._value(inner, names), self._value(key, names)
                if isinstance(table, dict) and isinstance(name, str) and name in table:
                    return table[name]
            case ast.JoinedStr(parts):
                texts = [self._value(part, names) for part in parts]
                if all(isinstance(text, str) for text in texts):
                    self._step(sum(map(len, texts)))
                    return "".join(texts)
            case ast.FormattedValue(inner, -1, None):
                return self._value(inner, names)
        return self._computed(node)

    def _named(self, node: ast.AST, name: str, names: tuple[str, ...]) -> Any:
        bound = self._bound[name]
        value = self._value(bound[-1], names)
        is_changed = len(bound) > 1 or name in self._changes
        if isinstance(value, dict):
            self._tables[name] = value = dict(value)
            for pair in self._items[name]:  # `extras["all"] = extras["a"] + extras["b"]`
                value |= self._mapping([pair], names)
            return value | {Computed(): None} if is_changed else value
        if is_changed and isinstance(value, list):
            return [*value, self._computed(node)]
        return self._computed(node) if is_changed and not isinstance(value, str) else value

    def _computed(self, start: ast.AST) -> Computed:
        """With the strings in the expression, and in those that its names stand for."""
        texts, seen, waiting = [], set(), [start]
        for each in waiting:
            for node in ast.walk(each):
                self._step()
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    texts.append(node.value)
                elif isinstance(node, ast.Name) and node.id not in seen:
                    seen.add(node.id)
                    waiting += _nearest_before(node, self._bound[node.id] + self._changes[node.id])
        return Computed(tuple(dict.fromkeys(texts)))

    def _counted(self, items: list[Any]) -> list[Any]:
        self._step(len(items))
        return items

    def _step(self, count: int = 1) -> None:
        self._steps += count
        if self._steps > _MOST_STEPS:
            raise RecursionError


def _nearest_before(use: ast.Name, bindings: list[ast.AST]) -> list[ast.AST]:
    """Of several `with open(...) as f`, only the last one before the use counts."""
    opened = [each for each in bindings if isinstance(each, ast.Call) and "open" in _called(each)]
    before = [each for each in opened if each.lineno <= use.lineno]
    last = sorted(before, key=lambda each: each.lineno)[-1:]
    return [*last, *(each for each in bindings if each not in opened)]


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "id", getattr(call.func, "attr", "")))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
