"""What is known of this machine's GPUs."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Gpu:
    selector: str  # the value of CUDA_VISIBLE_DEVICES that leaves only this one
    name: str
    compute_capability: str
    uuid: str

    @property
    def is_mig_slice(self) -> bool:
        return self.selector.startswith("MIG-") or " MIG " in self.name


@dataclass(frozen=True)
class Machine:
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None  # the kernel module's version
    driver_library: str | None = None  # libcuda's, which is newer under forward compatibility
    driver_cuda: str | None = None  # the newest CUDA that libcuda knows
    absent: str = ""  # why there is no GPU
    trouble: str | None = None  # there is a driver, but it does not work
