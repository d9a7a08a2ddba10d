"""The workloads on the CPU: proof that the Python side of the stack works."""

from __future__ import annotations

from verify.lockfile import Lock
from verify.outcome import Outcome, verdict
from verify.workloads.suite import run_suite


def computes(lock: Lock | None, order: list[str]) -> Outcome:
    passed, faults = run_suite(order, "cpu")
    fix = "put the locked versions of jax, jaxlib, torch, numpy and scipy back"
    return verdict(f"right on the CPU: {', '.join(passed)}", faults, fix)
