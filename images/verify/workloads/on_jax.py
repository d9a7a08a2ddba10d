"""JAX's workloads, in calls that every release from 0.2.19 on has."""

from __future__ import annotations

import importlib
import os
from functools import partial
from typing import Any, Callable

import jax
import jax.numpy as jnp
import numpy as np

from verify.outcome import Fault, WrongResult
from verify.workloads import reference
from verify.workloads.reference import FULL, HALF, REDUCED, expect
from verify.workloads.target import AMPERE, Target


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


def run(target: Target, function: Callable[..., Any], *arguments: Any) -> list[Any]:
    results = jax.jit(function)(*jax.device_put(arguments, target.device))
    return [fetched(result, target.device) for result in jax.tree_util.tree_leaves(results)]


def matmul(target: Target) -> None:
    left, right, want = reference.matmul()

    def products(a: Any, b: Any) -> Any:
        return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST), a @ b

    full, default = run(target, products, left, right)
    expect("the float32 product", full, want, FULL)
    expect("the product at default precision", default, want, REDUCED)


def half_matmul(target: Target, name: str) -> None:
    if name == "bfloat16":
        target.require(AMPERE)
    *arrays, want = reference.half_matmul()
    (got,) = run(target, jnp.matmul, *(each.astype(getattr(jnp, name)) for each in arrays))
    expect(f"the {name} product", got.astype(np.float32), want, HALF[name])


def convolution(target: Target) -> None:
    def both_ways(images: Any, filters: Any, upstream: Any) -> Any:
        output, backward = jax.vjp(
            lambda x, w: jax.lax.conv(x, w, (1, 1), "VALID"), images, filters
        )
        return (output, *backward(upstream))

    arguments, answers = reference.convolution()
    for (what, want), got in zip(answers.items(), run(target, both_ways, *arguments)):
        expect(what, got, want, REDUCED)


def fft(target: Target) -> None:
    signal, want = reference.fft()
    expect("the spectrum", run(target, jnp.fft.fft, signal)[0], want, FULL)


def linear_algebra(target: Target) -> None:
    matrix, sides, factor, solution = reference.linear_system()
    expect("the Cholesky factor", run(target, jnp.linalg.cholesky, matrix)[0], factor, REDUCED)
    expect("the solution", run(target, jnp.linalg.solve, matrix, sides)[0], solution, REDUCED)


def decompositions(target: Target) -> None:
    symmetric, tall, eigenvalues, singular_values = reference.spectra()
    values, vectors = run(target, jnp.linalg.eigh, symmetric)
    reference.expect_factors("eigenvalues", [vectors, values, vectors.T], eigenvalues, symmetric)
    factors = run(target, partial(jnp.linalg.svd, full_matrices=False), tall)
    reference.expect_factors("singular values", factors, singular_values, tall)


def sparse_product(target: Target) -> None:
    sparse = importlib.import_module("jax.experimental.sparse")
    matrix, dense, want = reference.sparse_product()
    rows, columns = np.nonzero(matrix)
    starts = np.searchsorted(rows, np.arange(len(matrix) + 1))

    def product(values: Any, indices: Any, pointers: Any, other: Any) -> Any:
        # Unlike the newer BCOO, this format goes to cuSPARSE by default.
        return sparse.CSR((values, indices, pointers), shape=matrix.shape) @ other

    parts = matrix[rows, columns], columns.astype(np.int32), starts.astype(np.int32)
    expect("the product", run(target, product, *parts, dense)[0], want, REDUCED)


def random_numbers(target: Target) -> None:
    def sample(seed: Any) -> Any:
        return jax.random.normal(jax.random.PRNGKey(seed), (reference.SAMPLES,), jnp.float32)

    reference.expect_random(*(run(target, sample, np.int32(seed))[0] for seed in (1, 1, 2)))


def training(target: Target) -> None:
    def loss(weights: Any, inputs: Any, targets: Any) -> Any:
        return jnp.mean((jnp.tanh(inputs @ weights[0]) @ weights[1] - targets) ** 2)

    def step(weights: Any, inputs: Any, targets: Any) -> Any:
        value, slopes = jax.value_and_grad(loss)(weights, inputs, targets)
        return value, [w - reference.LEARNING_RATE * slope for w, slope in zip(weights, slopes)]

    inputs, targets, weights = reference.training()
    losses = []
    for _ in range(reference.STEPS):
        value, *weights = run(target, step, weights, inputs, targets)
        losses.append(float(value))
    reference.expect_training(losses)


def all_reduce(devices: list[Any]) -> None:
    shares = reference.normal(17, len(devices), 4096)
    sums = _across(devices, lambda share: jax.lax.psum(share, "gpus"), shares)
    expect("the sum", sums, np.broadcast_to(reference.wide(shares).sum(0), shares.shape), FULL)


def all_to_all(devices: list[Any]) -> None:
    """What resharding and expert parallelism rest on. It takes other calls of NCCL than a sum."""

    def exchange(share: Any) -> Any:
        axis = share.ndim - 2  # shard_map keeps the first axis, and pmap drops it
        return jax.lax.all_to_all(share, "gpus", axis, axis)

    shares = reference.normal(25, len(devices), len(devices), 1024)
    want = reference.wide(shares).swapaxes(0, 1)
    expect("the exchange", _across(devices, exchange, shares), want, FULL)


def _across(devices: list[Any], function: Callable[[Any], Any], shares: Any) -> Any:
    if hasattr(jax, "shard_map"):
        mesh = jax.sharding.Mesh(np.array(devices), ("gpus",))
        by_row = jax.sharding.PartitionSpec("gpus")
        mapped = jax.shard_map(function, mesh=mesh, in_specs=by_row, out_specs=by_row)
        result = jax.jit(mapped)(jax.device_put(shares, jax.sharding.NamedSharding(mesh, by_row)))
    else:
        result = jax.pmap(function, axis_name="gpus", devices=devices)(shares)
    if devices_of(result) != set(devices):
        raise WrongResult(f"the result lies on {devices_of(result)} instead of {devices}")
    return result


COLLECTIVES = {"all-reduce": all_reduce, "all-to-all": all_to_all}
WORKLOADS = {
    "matmul": matmul,
    "float16 matmul": partial(half_matmul, name="float16"),
    "bfloat16 matmul": partial(half_matmul, name="bfloat16"),
    "convolution": convolution,
    "FFT": fft,
    "Cholesky and solve": linear_algebra,
    "eigh and SVD": decompositions,
    "sparse product": sparse_product,
    "random numbers": random_numbers,
    "training": training,
}
