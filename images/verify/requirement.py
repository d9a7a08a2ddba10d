"""Requirement lines and their environment markers (PEP 508)."""

from __future__ import annotations

import ast
import os
import platform
import re
import sys
from dataclasses import dataclass

from verify.versions import normalized, satisfies

_LINE = re.compile(r"\s*([\w.-]+)\s*(?:\[([^\]]*)\])?\s*(@\s*\S+\s*|[^;]*)(?:;(.*))?")
_OPERAND = r"""("[^"]*"|'[^']*'|[a-z_.]+)"""
_COMPARISON = re.compile(rf"{_OPERAND}\s*(===|[~=!<>]=|[<>]|not\s+in\b|in\b)\s*{_OPERAND}")


@dataclass(frozen=True)
class Requirement:
    name: str
    extras: tuple[str, ...]
    specifiers: str
    marker: str

    def applies(self, extra: str = "") -> bool:
        """Raises ValueError for a malformed marker."""
        if not self.marker:
            return True
        values = {**_marker_values(), "extra": extra}
        # With each comparison settled, what is left of a marker is a Python expression.
        settled = _COMPARISON.sub(lambda match: f" {_compare(match, values)} ", self.marker)
        try:
            return _truth(ast.parse(settled.strip(), mode="eval").body)
        except SyntaxError as error:
            raise ValueError(f"{self.marker!r} is not a marker") from error


def parse_requirement(line: str) -> Requirement:
    match = _LINE.fullmatch(line)
    if not match:
        raise ValueError(f"{line!r} is not a requirement")
    name, extras, specifiers, marker = (part or "" for part in match.groups())
    return Requirement(
        name=normalized(name),
        extras=tuple(normalized(extra) for extra in re.findall(r"[\w.-]+", extras)),
        specifiers="" if specifiers.startswith("@") else re.sub(r"[()\s]", "", specifiers),
        marker=marker.strip(),
    )


def _marker_values() -> dict[str, str]:
    return {
        "implementation_name": sys.implementation.name,
        "implementation_version": platform.python_version(),
        "os_name": os.name,
        "platform_machine": platform.machine(),
        "platform_python_implementation": platform.python_implementation(),
        "platform_release": platform.release(),
        "platform_system": platform.system(),
        "platform_version": platform.version(),
        "python_full_version": platform.python_version(),
        "python_version": ".".join(platform.python_version_tuple()[:2]),
        "sys_platform": sys.platform,
    }


def _compare(match: re.Match[str], values: dict[str, str]) -> bool:
    left, right = _value(match[1], values), _value(match[3], values)
    sign = match[2]
    if "extra" in (match[1], match[3]):
        left, right = normalized(left), normalized(right)
    if sign.endswith("in"):
        return (left in right) == (sign == "in")
    try:
        return satisfies(left, sign + right)
    except ValueError:
        return left != right if sign == "!=" else "=" in sign and left == right


def _value(operand: str, values: dict[str, str]) -> str:
    if operand[0] in "\"'":
        return operand[1:-1]
    if operand.replace(".", "_") not in values:
        raise ValueError(f"{operand!r} is not a marker variable")
    return values[operand.replace(".", "_")]


def _truth(node: ast.expr) -> bool:
    if isinstance(node, ast.BoolOp):
        parts = [_truth(value) for value in node.values]
        return all(parts) if isinstance(node.op, ast.And) else any(parts)
    if isinstance(node, ast.Constant) and isinstance(node.value, bool):
        return node.value
    raise ValueError("a marker holds only comparisons, `and` and `or`")
