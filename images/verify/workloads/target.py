"""Where a workload runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from verify.outcome import Unavailable
from verify.versions import dotted, numbers

AMPERE = (8, 0)


@dataclass(frozen=True)
class Target:
    device: Any  # JAX's or torch's
    capability: str | None = None  # as the driver tells it, since old JAX does not; None on the CPU

    def require(self, oldest: tuple[int, int]) -> None:
        if self.capability and numbers(self.capability) < oldest:
            raise Unavailable(f"it needs compute capability {dotted(oldest)}")
