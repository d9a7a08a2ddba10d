"""A GPU's matmul throughput: a figure to compare machines by, and never a verdict."""

from __future__ import annotations

import importlib
import time

from verify.frameworks import import_framework
from verify.lockfile import Lock
from verify.outcome import PASSED, Outcome
from verify.versions import numbers

_SIZE = 4096  # large enough to fill a GPU, and small enough for the memory that `gpu-ready` saw
_TENSOR_CORES_FROM = (7, 0)
_ROUNDS, _PRODUCTS = 5, 10


def matmul(lock: Lock | None, gpu: str, capability: str) -> Outcome:
    import_framework("jax")
    device = importlib.import_module("verify.workloads.on_jax").find_devices("gpu")[0]
    kind = "float16" if numbers(capability) >= _TENSOR_CORES_FROM else "float32"
    tflops = float(f"{throughput(device, kind, _SIZE) / 1e12:.3g}")
    detail = f"{gpu} multiplies {kind} matrices of order {_SIZE} at {tflops:g} TFLOP/s"
    return Outcome(PASSED, detail, data={"matmul": {"dtype": kind, "tflops": tflops}})


def throughput(device: object, kind: str, size: int) -> float:
    """Operations a second, in the best round."""
    jax = importlib.import_module("jax")
    normal = importlib.import_module("verify.workloads.reference").normal
    # Scaled so that values keep their size: zeros and infinities draw less power, and run faster.
    matrix = jax.device_put((normal(0, size, size) / size**0.5).astype(kind), device)
    multiply = jax.jit(jax.numpy.matmul)
    multiply(matrix, matrix).block_until_ready()
    seconds = []
    for _ in range(_ROUNDS):
        product, start = matrix, time.perf_counter()
        for _ in range(_PRODUCTS):
            product = multiply(product, matrix)
        product.block_until_ready()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 * _PRODUCTS / min(seconds)
