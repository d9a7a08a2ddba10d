"""JAX's workloads, in calls that every release from 0.2.19 on has."""

from __future__ import annotations

import importlib
import os
from typing import Any, Callable

import jax
import jax.numpy as jnp
import numpy as np

from verify.outcome import Fault, WrongResult
from verify.versions import numbers
from verify.workloads import reference
from verify.workloads.reference import FULL, HALF, REDUCED, expect


def find_devices(platform: str) -> list[Any]:
    if platform == "cpu":
        return list(jax.devices("cpu"))
    # No platform is named: this is what a program gets when it does not ask.
    try:
        devices = list(jax.devices())
    except (RuntimeError, AssertionError) as error:
        problem = f"JAX cannot start on the GPU: {type(error).__name__}: {error}"
    else:
        if devices[0].platform in ("gpu", "cuda"):
            return devices
        problem = f"JAX runs on {devices[0].platform} although a GPU is there"
    raise Fault(
        f"{problem} (JAX_PLATFORMS={os.environ.get('JAX_PLATFORMS', '')})\n"
        "Fix: read what `python -c 'import jax; jax.devices(\"gpu\")'` logs"
    )


def devices_of(array: Any) -> set[Any]:
    if hasattr(array, "devices"):
        return set(array.devices())
    return {
        buffer.device()
        for buffer in getattr(array, "device_buffers", None) or [array.device_buffer]
    }


def fetched(array: Any, device: Any) -> Any:
    if devices_of(array) != {device}:
        raise WrongResult(f"the result lies on {devices_of(array)} instead of {device}")
    return np.asarray(array)


def _run(device: Any, function: Callable[..., Any], *arguments: Any) -> list[Any]:
    results = jax.jit(function)(*jax.device_put(arguments, device))
    return [fetched(result, device) for result in jax.tree_util.tree_leaves(results)]


def matmul(device: Any) -> None:
    left, right, want = reference.matmul()

    def products(a: Any, b: Any) -> Any:
        return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST), a @ b

    full, default = _run(device, products, left, right)
    expect("the float32 product", full, want, FULL)
    expect("the product at default precision", default, want, REDUCED)


def half_matmul(device: Any) -> None:
    left, right, want = reference.half_matmul()
    # GPUs before Ampere have no bfloat16, and the oldest JAX does not say which this is.
    capability = "" if device.platform == "cpu" else getattr(device, "compute_capability", "0")
    for name, limit in HALF.items():
        if name == "bfloat16" and capability and numbers(capability) < (8,):
            continue
        kind = getattr(jnp, name)
        (got,) = _run(device, jnp.matmul, left.astype(kind), right.astype(kind))
        expect(f"the {name} product", got.astype(np.float32), want, limit)


def convolution(device: Any) -> None:
    def both_ways(images: Any, filters: Any, upstream: Any) -> Any:
        output, backward = jax.vjp(
            lambda x, w: jax.lax.conv(x, w, (1, 1), "VALID"), images, filters
        )
        return (output, *backward(upstream))

    arguments, answers = reference.convolution()
    for (what, want), got in zip(answers.items(), _run(device, both_ways, *arguments)):
        expect(what, got, want, REDUCED)


def fft(device: Any) -> None:
    signal, want = reference.fft()
    expect("the spectrum", _run(device, jnp.fft.fft, signal)[0], want, FULL)


def linear_algebra(device: Any) -> None:
    matrix, sides, factor, solution = reference.linear_system()
    expect("the Cholesky factor", _run(device, jnp.linalg.cholesky, matrix)[0], factor, REDUCED)
    expect("the solution", _run(device, jnp.linalg.solve, matrix, sides)[0], solution, REDUCED)


def sparse_product(device: Any) -> None:
    sparse = importlib.import_module("jax.experimental.sparse")
    matrix, dense, want = reference.sparse_product()
    rows, columns = np.nonzero(matrix)
    starts = np.searchsorted(rows, np.arange(len(matrix) + 1))

    def product(values: Any, indices: Any, pointers: Any, other: Any) -> Any:
        # Unlike the newer BCOO, this format goes to cuSPARSE by default.
        return sparse.CSR((values, indices, pointers), shape=matrix.shape) @ other

    parts = matrix[rows, columns], columns.astype(np.int32), starts.astype(np.int32)
    expect("the product", _run(device, product, *parts, dense)[0], want, REDUCED)


def random_numbers(device: Any) -> None:
    def sample(seed: Any) -> Any:
        return jax.random.normal(jax.random.PRNGKey(seed), (reference.SAMPLES,), jnp.float32)

    reference.expect_random(*(_run(device, sample, np.int32(seed))[0] for seed in (1, 1, 2)))


def training(device: Any) -> None:
    def loss(weights: Any, inputs: Any, targets: Any) -> Any:
        return jnp.mean((jnp.tanh(inputs @ weights[0]) @ weights[1] - targets) ** 2)

    def step(weights: Any, inputs: Any, targets: Any) -> Any:
        value, slopes = jax.value_and_grad(loss)(weights, inputs, targets)
        return value, [w - reference.LEARNING_RATE * slope for w, slope in zip(weights, slopes)]

    inputs, targets, weights = reference.training()
    losses = []
    for _ in range(reference.STEPS):
        value, *weights = _run(device, step, weights, inputs, targets)
        losses.append(float(value))
    reference.expect_training(losses)


def all_reduce(devices: list[Any]) -> None:
    shares = reference.normal(17, len(devices), 4096)
    if hasattr(jax, "shard_map"):
        mesh = jax.sharding.Mesh(np.array(devices), ("gpus",))
        by_row = jax.sharding.PartitionSpec("gpus")
        summed = jax.shard_map(_sum_over_gpus, mesh=mesh, in_specs=by_row, out_specs=by_row)
        sums = jax.jit(summed)(jax.device_put(shares, jax.sharding.NamedSharding(mesh, by_row)))
    else:
        sums = jax.pmap(_sum_over_gpus, axis_name="gpus", devices=devices)(shares)
    if devices_of(sums) != set(devices):
        raise WrongResult(f"the sums lie on {devices_of(sums)} instead of {devices}")
    expect("the sum", sums, np.broadcast_to(reference.wide(shares).sum(0), shares.shape), FULL)


def _sum_over_gpus(share: Any) -> Any:
    return jax.lax.psum(share, "gpus")


WORKLOADS = {
    "matmul": matmul,
    "half-precision matmul": half_matmul,
    "convolution": convolution,
    "FFT": fft,
    "Cholesky and solve": linear_algebra,
    "sparse product": sparse_product,
    "random numbers": random_numbers,
    "training": training,
}
