"""Poetry's way to write a dependency, in pyproject.toml and poetry.lock, as PEP 508's."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from jaxbake.pins.damage import strings
from jaxbake.pins.declared.package import DeclaredPackage, Origin, add_section
from jaxbake.pins.requirements import Line

_LONGEST_CONSTRAINT = 500
_SCP = re.compile(r"([\w.-]+@[\w.-]+):(?!//)(.*)")


@dataclass(frozen=True)
class PoetryDependency:
    name: str
    constraint: str  # as Poetry writes it
    extras: tuple[str, ...]
    marker: str
    optional: bool
    origin: Origin | None

    @property
    def text(self) -> str:
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        return f"{self.name}{extras}{as_specifier(self.constraint)}"


def dependencies_in(table: Mapping[str, Any]) -> Iterator[PoetryDependency]:
    for name, value in table.items():
        for each in value if isinstance(value, list) else [value]:
            if name.lower() != "python":
                yield _dependency(name, {"version": each} if isinstance(each, str) else each)


def _dependency(name: str, table: Mapping[str, Any]) -> PoetryDependency:
    from poetry.core.constraints.generic import parse_constraint
    from poetry.core.packages.utils.utils import create_nested_marker

    markers = [table.get("markers", "")]
    if python := table.get("python"):
        markers.append(create_nested_marker("python_version", _parsed(python)))
    if platform := table.get("platform"):
        markers.append(create_nested_marker("sys_platform", parse_constraint(_short(platform))))
    marker = " and ".join(f"({each})" for each in markers if each)
    address = table.get("url") or table.get("path") or table.get("file") or ""
    if "git" in table:
        revision = table.get("rev") or table.get("tag") or table.get("branch")
        address = git_address(table["git"], revision, table.get("subdirectory"))
    index = "" if table.get("source", "").lower() == "pypi" else table.get("source", "")
    return PoetryDependency(
        canonicalize_name(name),
        table.get("version", "*"),
        tuple(strings(table.get("extras", []), f"{name}.extras")),
        marker,
        bool(table.get("optional")),
        Origin(address, index, marker) if address or index else None,
    )


def git_address(url: str, revision: str | None, subdirectory: str | None) -> str:
    """As pip writes it."""
    url = _SCP.sub(r"ssh://\1/\2", url) if _SCP.match(url) else url.removeprefix("git+")
    address = f"git+{url}@{revision}" if revision else f"git+{url}"
    return f"{address}#subdirectory={subdirectory}" if subdirectory else address


def admits(constraint: str, version: str) -> bool:
    from poetry.core.constraints.version import Version

    return bool(_parsed(constraint).allows(Version.parse(version)))


@lru_cache(maxsize=4096)
def as_specifier(constraint: str) -> str:
    """`^1.2` as `>=1.2,<2.0`. PEP 440 has no `||`, so of ranges with a gap the last counts."""
    try:
        return str(SpecifierSet(constraint))
    except InvalidSpecifier:
        ranges = _parsed(constraint).flatten()
    if not ranges:
        raise ValueError(f"no version meets {constraint!r}")
    first = last = ranges[-1]
    gaps = []
    for before in reversed(ranges[:-1]):
        if str(before.max).removesuffix(".dev0") != str(first.min):
            break
        if not (before.include_max or first.include_min):  # as in `^1.2,!=1.3`
            gaps.append(f"!={first.min}")
        first = before
    if first.min is not None and first.min == last.max:
        return f"=={first.min}"
    bounds = [f"{'>=' if first.include_min else '>'}{first.min}"] if first.min else []
    bounds += [f"{'<=' if last.include_max else '<'}{last.max}"] if last.max else []
    return ",".join([*(bound.removesuffix(".dev0") for bound in bounds), *gaps])


def _parsed(constraint: str) -> Any:
    from poetry.core.constraints.version import parse_constraint

    return parse_constraint(_short(constraint))


def _short(constraint: str) -> str:
    if len(constraint) > _LONGEST_CONSTRAINT:
        raise ValueError(f"a constraint has over {_LONGEST_CONSTRAINT} characters")
    return constraint


def add_poetry_tables(package: DeclaredPackage, poetry: Mapping[str, Any]) -> None:
    """Beside PEP 621's `dependencies`, Poetry's own only say where those come from."""
    table = poetry.get("dependencies", {})
    package.name = package.name or canonicalize_name(poetry.get("name", ""))
    python = table.get("python", "")
    package.python = ",".join(filter(None, [package.python, as_specifier(python)]))
    main = list(dependencies_in(table))
    place = "tool.poetry.dependencies"
    if package.requirements is None and "dependencies" in poetry:
        package.requirements = [*_lines(package, [e for e in main if not e.optional], place)]
    for extra, listed in poetry.get("extras", {}).items():
        names = {canonicalize_name(re.split(r"[^\w.-]", each)[0]) for each in listed}
        chosen = [each for each in main if each.name in names]
        add_section(package.extras, extra, partial(_lines, package, chosen, place))
    groups = poetry.get("group", {})
    tables = [(name, group.get("dependencies", {})) for name, group in groups.items()]
    tables += [("dev", poetry["dev-dependencies"])] if "dev-dependencies" in poetry else []
    _add_origins(package, main, "")
    for name, listed in tables:
        found = list(dependencies_in(listed))
        add_section(package.groups, name, partial(_lines, package, found, f"the group {name!r}"))
        _add_origins(package, found, canonicalize_name(name))
    own = dict(package.groups)
    for name in groups:
        for other in _included(groups, name):
            add_section(package.groups, name, own[canonicalize_name(other)])


def _included(groups: Mapping[str, Any], name: str) -> list[str]:
    found = [name]
    for each in found:
        listed = groups.get(each, {}).get("include-groups", [])
        found += [other for other in dict.fromkeys(listed) if other not in found]
    return found[1:]


def _add_origins(package: DeclaredPackage, found: list[PoetryDependency], part: str) -> None:
    for each in found:
        if origin := each.origin:
            origin = Origin(origin.address, origin.index, origin.marker, part)
            package.origins.setdefault(each.name, []).append(origin)


def _lines(package: DeclaredPackage, found: list[PoetryDependency], place: str) -> list[Line]:
    return [line for each in found for line in package.lines([each.text], place, each.marker)]
