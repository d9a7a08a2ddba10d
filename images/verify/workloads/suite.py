"""Runs the workloads of JAX, torch or both in this process."""

from __future__ import annotations

import importlib
from functools import partial
from typing import Callable

from verify.frameworks import import_framework
from verify.outcome import WrongResult, announce

WRONG_RESULT = "gives a wrong result"


def run_suite(order: list[str], platform: str) -> tuple[list[str], list[str]]:
    """Import the frameworks in order and work on "cpu" or "gpu". Returns (passed, faults)."""
    for framework in order:
        import_framework(framework)
    work: dict[str, Callable[[], None]] = {}
    devices = {}
    for framework in order:
        module = importlib.import_module(f"verify.workloads.on_{framework}")
        devices[framework] = module.find_devices(platform)[0]
        for name, workload in module.WORKLOADS.items():
            work[f"{framework} {name}"] = partial(workload, devices[framework])
    if len(order) > 1:
        from verify.workloads.exchange import dlpack

        work["DLPack exchange"] = partial(dlpack, devices["jax"], devices["torch"])
    return run_each(work)


def run_each(work: dict[str, Callable[[], None]]) -> tuple[list[str], list[str]]:
    passed, faults = [], []
    numpy = importlib.import_module("numpy").__version__
    for name, workload in work.items():
        announce(f"running {name} with numpy {numpy}")
        try:
            workload()
        except WrongResult as error:
            faults.append(f"{name} {WRONG_RESULT}: {error}")
        except Exception as error:
            faults.append(f"{name}: {type(error).__name__}: {str(error).strip()[:600]}")
        else:
            passed.append(name)
    return passed, faults
