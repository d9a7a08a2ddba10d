"""Resolving wheels with uv."""

import re
import sys
from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial

from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxbake.cache.memo import Once
from jaxbake.errors import OutsideTrouble, from_os_error
from jaxbake.resolve.processes import Processes, disk_failure_in
from jaxbake.resolve.wheels.budget import Budget
from jaxbake.resolve.wheels.constraint import Constraint, overridden
from jaxbake.resolve.wheels.dates import Cutoff, cutoff_for, newest_on_the_day
from jaxbake.resolve.wheels.finder import Distribution, Finder, WheelTarget
from jaxbake.resolve.wheels.proxy import IndexProxy
from jaxbake.threads import side_by_side

Resolution = dict[str, Distribution]

_PIN = re.compile(r"^([\w.-]+)==(\S+)", re.MULTILINE)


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
        if not any(each.installs for each in constraints):
            return {}
        asked = [each for each in constraints if each.key == "packages" and each.installs]
        bounded = [each for each in asked if each.requirement.specifier]
        if not all(side_by_side(partial(self._may_be_met, target), bounded)):
            return None
        cutoff = cutoff_for(self._finder, target, constraints)
        found = self._ask(target, cutoff, constraints, preferred or {})
        wider = cutoff.widened() if found is None else None
        if wider and (found := self._ask(target, wider, constraints, {})):
            # Only what collides with a demanded release follows it past the day.
            early = newest_on_the_day(self._finder, target, found)
            return self._ask(target, wider, constraints, {**early, **(preferred or {})})
        return found

    def _may_be_met(self, target: WheelTarget, constraint: Constraint) -> bool:
        """It spares a run. A marker or an override may set the constraint aside."""
        if constraint.requirement.marker or constraint.package in overridden(target):
            return True
        return any(map(constraint.admits, self._finder.find(target, constraint.package)))

    def _ask(
        self,
        target: WheelTarget,
        cutoff: Cutoff,
        constraints: Sequence[Constraint],
        preferred: Mapping[str, str],
    ) -> Resolution | None:
        wanted = "\n".join(each.text for each in constraints if each.installs)
        bounds = "\n".join(each.text for each in constraints if not each.installs)
        kept = "\n".join(f"{name}=={version}" for name, version in preferred.items())
        query = (target, cutoff, wanted, bounds, kept)
        if self._budget:
            self._budget.spend(query, len(constraints))
        return self._answers.get(query, lambda: self._compile(*query))

    def _compile(
        self, target: WheelTarget, cutoff: Cutoff, wanted: str, bounds: str, kept: str
    ) -> Resolution | None:
        from uv import find_uv_bin

        endpoint, write = self._proxy.endpoint(target, cutoff), self._processes.write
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
