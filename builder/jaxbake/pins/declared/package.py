"""A package's declarations, whatever file holds them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name

from jaxbake.formats import with_short_gaps
from jaxbake.pins.requirements import Line, logical_lines


@dataclass(frozen=True)
class Unknown:
    """Requirements that only running the package's code would give."""

    where: str


# Called only if it is chosen, so that a fault in another extra or group stops nothing.
Section = Callable[[], Iterable[Line | Unknown]]


@dataclass(frozen=True)
class Origin:
    """Where the package gets one of its dependencies, if not from the usual index."""

    address: str = ""  # of a repository, a file or a folder
    index: str = ""
    marker: str = ""
    part: str = ""  # the extra or group for which it holds


@dataclass
class DeclaredPackage:
    path: Path
    name: str = ""
    python: str = ""
    requirements: list[Line | Unknown] | None = None  # None where the file does not say
    extras: dict[str, Section] = field(default_factory=dict)
    groups: dict[str, Section] = field(default_factory=dict)
    constraints: list[Line] = field(default_factory=list)
    overrides: list[Line] = field(default_factory=list)
    origins: dict[str, list[Origin]] = field(default_factory=dict)

    def lines(self, texts: Iterable[str], place: str, marker: str = "") -> list[Line]:
        where, markers = f"{self.path}, {place}", (marker,) if marker else ()
        return [
            Line(with_short_gaps(line), where, self.path.parent, markers=markers)
            for text in texts
            for _, line in logical_lines(self.path, text)
        ]

    def included(self, names: Iterable[str], place: str) -> list[Line]:
        return [Line(f"-r {name}", f"{self.path}, {place}", self.path.parent) for name in names]


def add_section(sections: dict[str, Section], name: str, section: Section) -> None:
    """Several tables may fill one extra or group."""
    before = sections.get(name := canonicalize_name(name))
    sections[name] = (lambda: [*before(), *section()]) if before else section
