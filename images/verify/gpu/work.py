"""The workloads on GPUs. CUDA_VISIBLE_DEVICES says which."""

from __future__ import annotations

import importlib
from dataclasses import replace
from functools import partial

from verify.lockfile import Lock
from verify.outcome import Fault, Outcome, verdict
from verify.workloads.suite import WRONG_RESULT, run_each, run_suite

_FIX = "rerun this check with `--only`, then give `pip list` and this output to `jaxbake doctor`"


def computes(lock: Lock | None, order: list[str], gpu: str) -> Outcome:
    passed, faults = run_suite(order, "gpu")
    return _judged(f"right on {gpu}: {', '.join(passed)}", faults)


def all_reduce(lock: Lock | None, framework: str, count: int) -> Outcome:
    module = importlib.import_module(f"verify.workloads.on_{framework}")
    devices = module.find_devices("gpu")
    if len(devices) != count:
        raise Fault(f"{framework} sees {len(devices)} of {count} GPUs.\nFix: {_FIX}")
    _, faults = run_each({"NCCL all-reduce": partial(module.all_reduce, devices)})
    return _judged(f"{framework} summed across {count} GPUs", faults)


def _judged(proved: str, faults: list[str]) -> Outcome:
    wrong = any(WRONG_RESULT in fault for fault in faults)
    return replace(verdict(proved, faults, _FIX), data={"wrong_result": wrong})
