"""The workloads on GPUs. CUDA_VISIBLE_DEVICES says which."""

from __future__ import annotations

import importlib
from dataclasses import replace
from functools import partial

from verify.lockfile import Lock
from verify.outcome import SKIPPED, Fault, Outcome, verdict
from verify.workloads.suite import Tally, run_each, run_suite

_FIX = "rerun this check with `--only`, then give `pip list` and this output to `jaxbake doctor`"


def computes(lock: Lock | None, order: list[str], gpu: str, capability: str) -> Outcome:
    return judged(f"on {gpu}", run_suite(order, capability))


def collectives(lock: Lock | None, framework: str, count: int) -> Outcome:
    module = importlib.import_module(f"verify.workloads.on_{framework}")
    devices = module.find_devices("gpu")
    if len(devices) != count:
        raise Fault(f"{framework} sees {len(devices)} of {count} GPUs.\nFix: {_FIX}")
    work = module.COLLECTIVES.items()
    tally = run_each({f"{framework} {name}": partial(each, devices) for name, each in work})
    return judged(f"across {count} GPUs", tally)


def judged(where: str, tally: Tally) -> Outcome:
    if not tally.passed and not tally.faults:
        return Outcome(SKIPPED, "\n".join(tally.skipped))
    outcome = verdict(tally.summary(where), tally.faults, _FIX)
    return replace(outcome, data={"wrong_result": tally.wrong_result})
