"""Names, versions and specifiers (PEP 440). `packaging` may be absent, or be what is broken."""

from __future__ import annotations

import math
import operator
import re
from typing import Any, NamedTuple

_VERSION = re.compile(
    r"v?(?:(?P<epoch>\d+)!)?(?P<release>\d+(?:\.\d+)*)"
    r"(?:[._-]?(?P<phase>alpha|a|beta|b|preview|pre|rc|c)[._-]?(?P<pre>\d*))?"
    r"(?:-(?P<bare_post>\d+)|[._-]?(?:post|rev|r)[._-]?(?P<post>\d*))?"
    r"(?:[._-]?dev[._-]?(?P<dev>\d*))?(?:\+(?P<local>[a-z0-9._-]+))?"
)
_CLAUSE = re.compile(r"\s*(===|~=|==|!=|<=|>=|<|>)\s*(\S+)\s*")
_FINAL = (3, 0)
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Version(NamedTuple):
    """Sorts as PEP 440 asks, local labels aside."""

    epoch: int
    release: tuple[int, ...]  # without trailing zeros
    pre: tuple[int, int]
    post: int
    dev: float
    local: str

    @property
    def public(self) -> tuple[Any, ...]:
        return self[:-1]


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def numbers(text: str) -> tuple[int, ...]:
    """The leading dotted numbers: (2, 1, 2) of `2.1.2+cu118`, and () of text without any."""
    match = re.match(r"\d+(\.\d+)*", text)
    return tuple(map(int, match.group().split("."))) if match else ()


def dotted(parts: tuple[int, ...]) -> str:
    return ".".join(map(str, parts))


def parse(text: str) -> Version:
    match = _VERSION.fullmatch(text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a version")
    release = numbers(match["release"])
    while release[-1:] == (0,):
        release = release[:-1]
    post = match["bare_post"] or match["post"]
    if match["phase"]:
        pre = ({"a": 0, "b": 1}.get(match["phase"][0], 2), int(match["pre"] or 0))
    else:
        pre = (-1, 0) if post is None and match["dev"] is not None else _FINAL
    return Version(
        epoch=int(match["epoch"] or 0),
        release=release,
        pre=pre,
        post=-1 if post is None else int(post or 0),
        dev=math.inf if match["dev"] is None else int(match["dev"] or 0),
        local=re.sub("[-_]", ".", match["local"] or ""),
    )


def same_version(one: str, other: str) -> bool:
    try:
        return parse(one) == parse(other)
    except ValueError:
        return one == other


def satisfies(version: str, specifiers: str) -> bool:
    """Raises ValueError where either side is malformed."""
    return all(_holds(version, clause) for clause in specifiers.split(",") if clause.strip())


def _holds(text: str, clause: str) -> bool:
    match = _CLAUSE.fullmatch(clause)
    if not match:
        raise ValueError(f"{clause!r} is not a version specifier")
    sign, bound_text = match.groups()
    if sign == "===":
        return text.lower() == bound_text.lower()
    version = parse(text)
    if sign in ("==", "!=") and bound_text.endswith(".*"):
        return _starts_with(version, numbers(bound_text)) == (sign == "==")
    bound = parse(bound_text)
    if sign in ("==", "!="):
        equal = version == bound if bound.local else version.public == bound.public
        return equal == (sign == "==")
    if sign == "~=":
        return version.public >= bound.public and _starts_with(version, numbers(bound_text)[:-1])
    if sign == "<" and bound.pre == _FINAL and bound.dev == math.inf:
        # `<2` keeps 2's own pre-releases out too.
        bound = bound._replace(pre=(-1, 0) if bound.post < 0 else _FINAL, dev=0)
    if sign == ">" and bound.post < 0 and bound.dev == math.inf and version[:3] == bound[:3]:
        return False  # nor does `>2` admit 2.post1
    return bool(_ORDER[sign](version.public, bound.public))


def _starts_with(version: Version, prefix: tuple[int, ...]) -> bool:
    return (version.release + (0,) * len(prefix))[: len(prefix)] == prefix
