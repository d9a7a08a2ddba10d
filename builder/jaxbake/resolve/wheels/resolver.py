"""Resolving wheels with uv."""

import re
import sys
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxbake.cache.memo import Once
from jaxbake.errors import OutsideTrouble, from_os_error
from jaxbake.resolve.processes import Processes, disk_failure_in
from jaxbake.resolve.wheels.budget import Budget
from jaxbake.resolve.wheels.finder import Distribution, Finder, WheelTarget
from jaxbake.resolve.wheels.proxy import IndexProxy

Resolution = dict[str, Distribution]

_PIN = re.compile(r"^([\w.-]+)==(\S+)", re.MULTILINE)
_parsed = lru_cache(maxsize=8192)(Requirement)  # a search repeats the same lines


@dataclass(frozen=True)
class Constraint:
    """One line for the resolver: a requirement, or a bound on a package if it is installed."""

    text: str
    reason: str = ""  # a sentence, shown when it holds a package back or is in a conflict
    installs: bool = True  # else it only constrains
    rule: str | None = None  # the rule that it comes from, if any
    source: str | None = None
    soft: bool = False  # a preference, which gives way to any hard constraint
    holds: bool = False  # it pins one of NVIDIA's wheels to the CUDA release
    recorded: bool = False  # the lock gives its reason, even for the newest release

    @cached_property
    def requirement(self) -> Requirement:
        return _parsed(self.text)

    @cached_property
    def package(self) -> str:
        return canonicalize_name(self.requirement.name)

    def admits(self, version: Version) -> bool:
        return self.requirement.specifier.contains(version, prereleases=True)


def overridden(target: WheelTarget) -> set[str]:
    return {Constraint(text).package for text in target.overrides}


def other_overrides(overrides: Iterable[str], packages: Container[str]) -> tuple[str, ...]:
    return tuple(text for text in overrides if Constraint(text).package not in packages)


def closest_to(wanted: Version, allowed: Collection[Version]) -> Version:
    """The next release up, or else the newest."""
    return min((version for version in allowed if version > wanted), default=max(allowed))


class Resolver:
    def __init__(self, finder: Finder, processes: Processes) -> None:
        self._finder = finder
        self._processes = processes
        self._proxy = IndexProxy(finder)
        self._answers: Once[Resolution | None] = Once()
        self._budget: Budget | None = None

    def within(self, budget: Budget) -> "Resolver":
        """A resolver that shares this one's cache, and raises BudgetExhausted past `budget`."""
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
        """None where the constraints conflict."""
        wanted = "\n".join(each.text for each in constraints if each.installs)
        bounds = "\n".join(each.text for each in constraints if not each.installs)
        kept = "\n".join(f"{name}=={version}" for name, version in (preferred or {}).items())
        if not wanted:
            return {}
        query = (target, wanted, bounds, kept)
        if self._budget:
            self._budget.spend(query, len(constraints))
        return self._answers.get(query, lambda: self._compile(*query))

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
            # The finder has already left out what the image's glibc cannot run.
            *("--python-platform", target.platform.uv("manylinux_2_40")),
            *("--cache-dir", str(self._processes.folder / "uv")),
            *("--no-config", "--no-build", "--no-python-downloads"),
            *("--no-header", "--no-annotate", "--no-progress", "--color=never"),
        ]
        # The proxy has its own timeouts, and may have to read a whole wheel for its metadata.
        result = self._processes.run(command, {"UV_HTTP_TIMEOUT": "3600", "NO_PROXY": "*"})
        if result.returncode == 0:
            pins = [(canonicalize_name(name), pin) for name, pin in _PIN.findall(result.stdout)]
            return {name: self._finder.find(target, name)[Version(pin)] for name, pin in pins}
        if "No solution found" in result.stderr:
            return None
        if endpoint.failures:
            raise endpoint.failures[0]
        if disk := disk_failure_in(result.stderr, self._processes.folder):
            raise from_os_error(disk)
        words = " ".join(result.stderr.replace(endpoint.url, "").split())[-400:]
        raise OutsideTrouble(
            f"uv stopped without an answer: {words or f'exit code {result.returncode}'}",
            "Check the free disk and memory, and the metadata of any package that it names.",
        )
