"""Runs the workloads of JAX, torch or both in this process."""

from __future__ import annotations

import importlib
from dataclasses import dataclass, field
from functools import partial
from typing import Callable

from verify.frameworks import import_framework
from verify.outcome import Unavailable, WrongResult, announce
from verify.workloads.target import Target


@dataclass
class Tally:
    passed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # each with its reason
    faults: list[str] = field(default_factory=list)
    wrong_result: bool = False  # one of the faults is a wrong number, and no error

    def summary(self, where: str) -> str:
        lines = [f"right {where}: {', '.join(self.passed)}"] if self.passed else []
        return "\n".join([*lines, *(f"skipped {each}" for each in self.skipped)])


def run_suite(order: list[str], capability: str | None = None) -> Tally:
    """Import the frameworks in order, and work on the GPU of that capability or on the CPU."""
    for framework in order:
        import_framework(framework)
    work: dict[str, Callable[[], None]] = {}
    targets = {}
    for framework in order:
        module = importlib.import_module(f"verify.workloads.on_{framework}")
        device = module.find_devices("gpu" if capability else "cpu")[0]
        targets[framework] = Target(device, capability)
        workloads = dict(module.WORKLOADS)
        if capability and framework == "jax":
            workloads.update(importlib.import_module("verify.workloads.jax_kernels").WORKLOADS)
        for name, workload in workloads.items():
            work[f"{framework} {name}"] = partial(workload, targets[framework])
    if len(order) > 1:
        from verify.workloads.exchange import dlpack

        work["DLPack exchange"] = partial(dlpack, targets["jax"].device, targets["torch"].device)
    return run_each(work)


def run_each(work: dict[str, Callable[[], None]]) -> Tally:
    tally = Tally()
    numpy = importlib.import_module("numpy").__version__
    for name, workload in work.items():
        announce(f"running {name} with numpy {numpy}")
        try:
            workload()
        except Unavailable as reason:
            tally.skipped.append(f"{name}: {reason}")
        except WrongResult as error:
            tally.faults.append(f"{name} gives a wrong result: {error}")
            tally.wrong_result = True
        except Exception as error:
            tally.faults.append(f"{name}: {type(error).__name__}: {str(error).strip()[:600]}")
        else:
            tally.passed.append(name)
    return tally
