"""One line for the resolver, with where it comes from."""

from collections.abc import Collection, Container, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxbake.resolve.wheels.finder import WheelTarget

_parsed = lru_cache(maxsize=8192)(Requirement)  # a search repeats the same lines


@dataclass(frozen=True)
class Constraint:
    """A requirement, or a bound on a package if it is installed."""

    text: str
    reason: str = ""  # a sentence, shown when it holds a package back or is in a conflict
    installs: bool = True  # else it only constrains
    rule: str | None = None  # the rule that it comes from, if any
    source: str | None = None
    soft: bool = False  # a preference, which gives way to any hard constraint
    holds: bool = False  # it pins one of NVIDIA's wheels to the CUDA release
    recorded: bool = False  # the lock gives its reason, even for the newest release
    key: str | None = None  # the entry's key that asks for it, if any

    @cached_property
    def requirement(self) -> Requirement:
        return _parsed(self.text)

    @cached_property
    def package(self) -> str:
        return canonicalize_name(self.requirement.name)

    @property
    def is_pin(self) -> bool:
        return any(each.operator in ("==", "===") for each in self.requirement.specifier)

    def admits(self, version: Version) -> bool:
        return self.requirement.specifier.contains(version, prereleases=True)


def overridden(target: WheelTarget) -> set[str]:
    return {Constraint(text).package for text in target.overrides}


def other_overrides(overrides: Iterable[str], packages: Container[str]) -> tuple[str, ...]:
    return tuple(text for text in overrides if Constraint(text).package not in packages)


def closest_to(wanted: Version, allowed: Collection[Version]) -> Version:
    """The next release up, or else the newest."""
    return min((version for version in allowed if version > wanted), default=max(allowed))
