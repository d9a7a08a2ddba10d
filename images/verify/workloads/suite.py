"""Runs the workloads of JAX, torch or both in this process."""

from __future__ import annotations

import importlib
from functools import partial
from typing import Callable

from verify.outcome import Fault

WRONG_RESULT = "gives a wrong result"


class WrongResult(Exception):
    pass


def run_suite(order: list[str], platform: str) -> tuple[list[str], list[str]]:
    """Import the frameworks in order and work on "cpu" or "gpu". Returns (passed, faults)."""
    for framework in order:
        try:
            importlib.import_module(framework)
        except Exception as error:
            raise Fault(_import_failure(framework, error)) from error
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
    for name, workload in work.items():
        print(f"running {name}", flush=True)  # the last line of a crash or a hang
        try:
            workload()
        except WrongResult as error:
            faults.append(f"{name} {WRONG_RESULT}: {error}")
        except Exception as error:
            faults.append(f"{name}: {type(error).__name__}: {str(error).strip()[:600]}")
        else:
            passed.append(name)
    return passed, faults


def _import_failure(framework: str, error: Exception) -> str:
    from verify.installed import distributions

    names = (framework, "jaxlib", "numpy", "scipy", "ml-dtypes")
    present = ", ".join(str(distributions()[name]) for name in names if name in distributions())
    return (
        f"`import {framework}` fails with {present}: {type(error).__name__}: {error}\n"
        "Fix: install versions that belong together; JAX before 0.4.26 and torch before 2.3 "
        "need numpy<2"
    )
