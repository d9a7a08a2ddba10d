"""How large a GPU is."""

from dataclasses import dataclass
from typing import Any

from jaxbake.compat.gpus import architecture_gpu
from jaxbake.compat.model import Gpu
from jaxbake.compat.tables import read_data
from jaxbake.compat.versions import numbers


@dataclass(frozen=True)
class GpuSize:
    """Memory is in bytes."""

    multiprocessors: int
    memory: int
    threads_per_multiprocessor: int
    blocks_per_multiprocessor: int
    shared_per_multiprocessor: int
    shared_per_block: int


def gpu_size(gpu: Gpu) -> GpuSize:
    data, row = read_data("gpu_sizes"), _architecture(gpu)
    multiprocessors, memory = data["gpus"].get(gpu.name) or data["gpus"][row["like"]]
    return GpuSize(
        multiprocessors=multiprocessors,
        memory=memory << 30,
        threads_per_multiprocessor=row["threads"],
        blocks_per_multiprocessor=row["blocks"],
        shared_per_multiprocessor=row["shared"] << 10,
        shared_per_block=row["shared_per_block"] << 10,
    )


def model_of(gpu: Gpu) -> str:
    """Its name; for a known architecture, that of a common GPU which has it."""
    known = read_data("gpu_sizes")["architectures"].get(gpu.compute_capability)
    is_architecture = gpu == architecture_gpu(gpu.compute_capability)
    return str(known["like"]) if known and is_architecture else gpu.name


def _architecture(gpu: Gpu) -> Any:
    """One that the facts lack is taken to be like the last one before it."""
    rows = list(read_data("gpu_sizes")["architectures"].items())
    earlier = [row for name, row in rows if numbers(name) <= numbers(gpu.compute_capability)]
    return earlier[-1] if earlier else rows[0][1]
