"""What a check gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Iterable

PASSED = "passed"
FAILED = "failed"
SKIPPED = "skipped"
TROUBLE = "trouble"  # the machine kept the check from judging the image; reported as skipped

MOST_LISTED = 8
STEP_PREFIX = "jaxbake-verify is "


@dataclass(frozen=True)
class Outcome:
    status: str
    detail: str
    warnings: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)  # for the parent process


class Fault(Exception):
    """Ends a check as failed. The message names the culprit and says what to do."""


class WrongResult(Exception):
    """A workload ran, and its numbers differ from NumPy's."""


class Unavailable(Exception):
    """This release or this GPU lacks what a workload tries. The message says what."""


def announce(step: str) -> None:
    """Say what comes next, so that a crash or a hang can be pinned on it."""
    print(f"\n{STEP_PREFIX}{step}", flush=True)


def verdict(proved: str, faults: Iterable[str], fix: str, warnings: Iterable[str] = ()) -> Outcome:
    listed = _shortened(faults)
    if listed:
        return Outcome(FAILED, "\n".join([*listed, f"Fix: {fix}"]), _shortened(warnings))
    return Outcome(PASSED, proved, _shortened(warnings))


def _shortened(lines: Iterable[str]) -> list[str]:
    unique = list(dict.fromkeys(lines))
    if len(unique) > MOST_LISTED + 1:
        return [*unique[:MOST_LISTED], f"... and {len(unique) - MOST_LISTED} more"]
    return unique
