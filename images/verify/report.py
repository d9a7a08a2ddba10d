"""The verdict on a run, and its JSON form."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

from verify.emulation import is_emulated
from verify.gpu.model import Machine
from verify.outcome import FAILED, PASSED, SKIPPED, TROUBLE
from verify.schedule import Result

REPORT_VERSION = 1
EXIT_FAILED, EXIT_BAD_INPUT, EXIT_TROUBLE = 1, 2, 3


@dataclass(frozen=True)
class Report:
    results: list[Result]
    machine: Machine
    found: dict[str, str | None]
    cell: str | None = None
    fingerprint: str | None = None
    partial: bool = False
    require_gpu: bool = False
    obstacle: str | None = None  # what kept every check from running
    emulated: bool = field(default_factory=is_emulated)

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.outcome.status == FAILED]

    @property
    def trouble(self) -> str | None:
        if self.failures:
            return None  # a fault that was found stands, whatever else went wrong
        outcomes = [result.outcome for result in self.results]
        reasons = [self.obstacle, self.machine.trouble]
        reasons += [outcome.detail for outcome in outcomes if outcome.status == TROUBLE]
        if self.require_gpu and self.emulated:
            reasons.append(
                "a GPU is required, but this run is emulated; use a machine of the image's platform"
            )
        if self.require_gpu and not self.machine.gpus:
            reasons.append(f"a GPU is required, but {self.machine.absent}; {self._way_to_a_gpu}")
        return next(filter(None, reasons), None)

    @property
    def _way_to_a_gpu(self) -> str:
        chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
        if self.machine.driver and chosen is not None:
            return f"CUDA_VISIBLE_DEVICES is {chosen!r}: unset it, or ask the scheduler for a GPU"
        return "start the container with `--gpus all` on a machine that has one"

    @property
    def level(self) -> str:
        if self.failures or self.obstacle:
            return "failed"
        passed = {result.check.name for result in self.results if result.outcome.status == PASSED}
        worked_on_each = all(
            f"gpu-jax:{index}" in passed for index in range(len(self.machine.gpus))
        )
        if (
            self.machine.gpus
            and worked_on_each
            and not (self.trouble or self.partial or self.emulated)
        ):
            return "verified"
        return "inspected"

    @property
    def exit_code(self) -> int:
        return exit_code(self.document())

    def _gpu(self, index: int) -> dict[str, Any]:
        gpu = self.machine.gpus[index]
        entry: dict[str, Any] = {"name": gpu.name, "compute_capability": gpu.compute_capability}
        for result in self.results:
            if result.check.name == f"gpu-speed:{index}" and "matmul" in result.outcome.data:
                entry["matmul"] = result.outcome.data["matmul"]
        return entry

    def document(self) -> dict[str, Any]:
        library = self.machine.driver_library
        return {
            "version": REPORT_VERSION,
            "level": self.level,
            "partial": self.partial,
            **({"emulated": True} if self.emulated else {}),
            "finished": datetime.now(timezone.utc).isoformat(timespec="seconds"),
            "fingerprint": self.fingerprint,
            "cell": self.cell,
            "driver": self.machine.driver or self.machine.driver_library,
            **({"driver_library": library} if library else {}),
            "gpus": [self._gpu(index) for index in range(len(self.machine.gpus))],
            "trouble": self.trouble,
            "found": self.found,
            "checks": [check_document(result) for result in self.results],
        }


def check_document(result: Result) -> dict[str, Any]:
    outcome = result.outcome
    return {
        "name": result.check.name,
        "status": SKIPPED if outcome.status == TROUBLE else outcome.status,
        "detail": "\n".join([outcome.detail, *(f"warning: {each}" for each in outcome.warnings)]),
        "warnings": outcome.warnings,
        "seconds": round(result.seconds, 2),
        "needs_gpu": result.check.needs_gpu,
    }


def exit_code(document: dict[str, Any]) -> int:
    if any(check["status"] == FAILED for check in document["checks"]):
        return EXIT_FAILED
    return EXIT_TROUBLE if document["trouble"] else 0
