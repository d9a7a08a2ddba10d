"""Tells a fault of the image from a GPU that is busy, full or broken."""

from __future__ import annotations

import re

from verify.gpu.model import Machine
from verify.outcome import FAILED, SKIPPED, TROUBLE, Outcome
from verify.process import Job, Launcher
from verify.schedule import Check

# What the driver, XLA, torch, NVIDIA's libraries and NCCL say when the machine is at fault.
_OUTSIDE = re.compile(
    r"out[ _]of[ _]memory|OutOfMemoryError|failed to allocate|_ALLOC_FAILED|_ALLOCATION_FAILED"
    r"|busy or unavailable|DEVICES?_UNAVAILABLE|ECC_UNCORRECTABLE|uncorrectable ECC"
    r"|No space left on device",
    re.IGNORECASE,
)


def run_and_blame(check: Check, launcher: Launcher, machine: Machine) -> Outcome:
    assert isinstance(check.job, Job)
    outcome = launcher.run(check.job)
    if check.only_measures and outcome.status == FAILED:
        return Outcome(SKIPPED, f"nothing was measured: {outcome.detail}")
    # No lack of memory excuses a wrong number.
    if outcome.status != FAILED or not check.gpus or outcome.data.get("wrong_result"):
        return outcome
    if check.answers_to("gpu-ready"):  # nothing of the image takes part in it
        return Outcome(TROUBLE, f"the driver does not answer: {outcome.detail}")
    if _OUTSIDE.search(outcome.detail):
        return Outcome(
            TROUBLE, f"the GPU is busy or out of memory; free it and rerun. {outcome.detail}"
        )
    # Short of memory, cuDNN and cuBLAS often report only an internal error. So look again.
    for gpu in machine.gpus:
        if gpu.selector in check.gpus:
            env = {"CUDA_VISIBLE_DEVICES": gpu.selector}
            room = launcher.run(Job("gpu.driver:has_room", {"gpu": gpu.name}, env))
            if room.status == TROUBLE:
                return Outcome(TROUBLE, f"{room.detail}\nBefore that: {outcome.detail}")
    return outcome
