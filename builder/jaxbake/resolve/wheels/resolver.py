"""Resolving wheels with uv."""

import re
import sys
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxbake.cache.memo import Once
from jaxbake.errors import OutsideTrouble
from jaxbake.resolve.processes import Processes
from jaxbake.resolve.wheels.budget import Budget
from jaxbake.resolve.wheels.finder import Distribution, Finder, WheelTarget
from jaxbake.resolve.wheels.proxy import IndexProxy

Resolution = dict[str, Distribution]

# The relay has already left out what the image's glibc cannot run.
_ANY_GLIBC = "x86_64-manylinux_2_40"
_PIN = re.compile(r"^([\w.-]+)==(\S+)", re.MULTILINE)
_parsed = lru_cache(maxsize=8192)(Requirement)  # a search makes the same demands again and again


@dataclass(frozen=True)
class Constraint:
    """One line for the resolver, with who wants it."""

    text: str
    reason: str  # a sentence, shown when it holds a package back or collides with another
    installs: bool = True  # else it only constrains
    rule: str | None = None  # of the rule book, where that is who wants it
    source: str | None = None
    soft: bool = False  # a preference, which gives way to any other demand
    holds: bool = False  # it keeps one of NVIDIA's wheels from floating

    @cached_property
    def requirement(self) -> Requirement:
        return _parsed(self.text)

    @cached_property
    def package(self) -> str:
        return canonicalize_name(self.requirement.name)

    def admits(self, version: Version) -> bool:
        return self.requirement.specifier.contains(version, prereleases=True)


def overridden(target: WheelTarget) -> set[str]:
    return {Constraint(text, "").package for text in target.overrides}


class Resolver:
    def __init__(self, finder: Finder, processes: Processes) -> None:
        self._finder = finder
        self._processes = processes
        self._proxy = IndexProxy(finder)
        self._answers: Once[Resolution | None] = Once()
        self._budget: Budget | None = None

    def within(self, budget: Budget) -> "Resolver":
        """The same resolver with the same answers, which raises Exhausted past `allowance`."""
        limited = copy(self)
        limited._budget = budget
        return limited

    def close(self) -> None:
        self._proxy.close()

    def resolve(
        self,
        target: WheelTarget,
        constraints: Sequence[Constraint],
        preferred: Mapping[str, str] | None = None,
    ) -> Resolution | None:
        """None where the demands cannot all be met."""
        wanted = "\n".join(constraint.text for constraint in constraints if constraint.installs)
        bounds = "\n".join(constraint.text for constraint in constraints if not constraint.installs)
        kept = "\n".join(f"{name}=={version}" for name, version in (preferred or {}).items())
        if not wanted:
            return {}
        question = (target, wanted, bounds, kept)
        if self._budget:
            self._budget.spend(question, len(constraints))
        return self._answers.get(question, lambda: self._compile(*question))

    def _compile(
        self, target: WheelTarget, wanted: str, bounds: str, kept: str
    ) -> Resolution | None:
        from uv import find_uv_bin

        endpoint, write = self._proxy.endpoint(target), self._processes.write
        command = [
            *(find_uv_bin(), "pip", "compile", str(write(wanted))),
            *("--constraints", str(write(bounds))),
            *("--overrides", str(write("\n".join(target.overrides)))),
            *("--output-file", str(write(kept))),  # uv prefers the pins that it finds there
            *("--default-index", endpoint.url),
            *("--python", sys.executable, "--python-version", target.python),
            *("--python-platform", _ANY_GLIBC),
            *("--cache-dir", str(self._processes.folder / "uv")),
            *("--no-config", "--no-build", "--no-python-downloads"),
            *("--no-header", "--no-annotate", "--no-progress", "--color=never"),
        ]
        # The relay keeps the time limits, and may have to read a whole wheel for its metadata.
        result = self._processes.run(command, {"UV_HTTP_TIMEOUT": "3600", "NO_PROXY": "*"})
        if result.returncode == 0:
            pins = [(canonicalize_name(name), pin) for name, pin in _PIN.findall(result.stdout)]
            return {name: self._finder.find(target, name)[Version(pin)] for name, pin in pins}
        if "No solution found" in result.stderr:
            return None
        if endpoint.failures:
            raise endpoint.failures[0]
        words = " ".join(result.stderr.replace(endpoint.url, "").split())[-400:]
        raise OutsideTrouble(
            f"uv stopped without an answer: {words or f'exit code {result.returncode}'}",
            "Check the free disk and memory, and the metadata of any package that it names.",
        )
