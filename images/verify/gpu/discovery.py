"""Finds the GPUs. The driver is asked in child processes, since it too can hang or crash."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from verify.gpu.model import Gpu, Machine
from verify.outcome import FAILED, PASSED, SKIPPED, TROUBLE, Outcome
from verify.process import Job, Launcher


def discover(launcher: Launcher) -> Machine:
    survey = launcher.run(Job("gpu.driver:survey"))
    machine = Machine(
        driver=survey.data.get("driver"),
        driver_library=survey.data.get("driver_library"),
        driver_cuda=survey.data.get("driver_cuda"),
    )
    if survey.status == SKIPPED:
        return replace(machine, absent=survey.detail)
    if survey.status != PASSED:
        return _troubled(machine, survey)

    def describe(selector: str) -> Outcome:
        return launcher.run(Job("gpu.driver:describe", env={"CUDA_VISIBLE_DEVICES": selector}))

    selectors = survey.data["selectors"]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(describe, selectors))
    gpus: dict[str, Gpu] = {}
    for selector, answer in zip(selectors, answers):
        if answer.status == PASSED:
            gpus.setdefault(answer.data["uuid"] or selector, Gpu(selector, **answer.data))
        elif answer.status != SKIPPED:
            return _troubled(machine, answer)
    return replace(machine, gpus=tuple(gpus.values()), absent="the NVIDIA driver shows no GPU")


def _troubled(machine: Machine, outcome: Outcome) -> Machine:
    assert outcome.status in (FAILED, TROUBLE)
    lead = "asking the NVIDIA driver for its GPUs failed: " if outcome.status == FAILED else ""
    return replace(machine, trouble=lead + outcome.detail, absent="the NVIDIA driver does not work")
