"""How large a GPU is."""

from dataclasses import dataclass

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
    """An architecture that the facts lack is taken to be like the last one before it."""
    data = read_data("gpu_sizes")
    rows = list(data["architectures"].items())
    earlier = [row for name, row in rows if numbers(name) <= numbers(gpu.compute_capability)]
    row = earlier[-1] if earlier else rows[0][1]
    multiprocessors, memory = data["gpus"].get(gpu.name) or data["gpus"][row["like"]]
    return GpuSize(
        multiprocessors=multiprocessors,
        memory=memory << 30,
        threads_per_multiprocessor=row["threads"],
        blocks_per_multiprocessor=row["blocks"],
        shared_per_multiprocessor=row["shared"] << 10,
        shared_per_block=row["shared_per_block"] << 10,
    )
