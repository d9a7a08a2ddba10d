"""The workloads on the CPU: proof that the Python side of the stack works."""

from __future__ import annotations

from verify.frameworks import MISMATCH_FIX, with_versions
from verify.lockfile import Lock
from verify.outcome import Outcome, verdict
from verify.workloads.suite import run_suite


def computes(lock: Lock | None, order: list[str]) -> Outcome:
    tally = run_suite(order)
    fix = f"{MISMATCH_FIX}. Here: {' and '.join(map(with_versions, order))}"
    return verdict(tally.summary("on the CPU"), tally.faults, fix)
