"""Inputs, and NumPy's answers to them in double precision.

An error is measured against the largest value of the answer. A broken kernel is wrong by about
that much, so the limits can leave rounding a wide berth.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from verify.outcome import WrongResult

FULL = 1e-4  # float32 throughout
REDUCED = 1e-2  # float32 that a GPU may compute as TF32, with 10 bits, or by Winograd's method
HALF = {"float16": 1e-2, "bfloat16": 4e-2}  # partial sums may be rounded to 10 and 7 bits

STEPS = 20
LEARNING_RATE = 0.1
SAMPLES = 1 << 16


def expect(what: str, got: Any, want: Any, limit: float) -> None:
    got, want = np.asarray(got), np.asarray(want)
    if got.shape != want.shape:
        raise WrongResult(f"{what} has shape {got.shape} instead of {want.shape}")
    error = float(np.abs(got.astype(want.dtype) - want).max() / np.abs(want).max())
    if not error <= limit:  # NaN fails too
        raise WrongResult(f"{what} is off from NumPy's by {error:.2g}, where {limit:g} is allowed")


def normal(seed: int, *shape: int) -> Any:
    return np.random.RandomState(seed).standard_normal(shape).astype(np.float32)


def wide(array: Any) -> Any:
    return array.astype(np.float64)


def matmul() -> tuple[Any, Any, Any]:
    left, right = normal(1, 256, 384), normal(2, 384, 128)
    return left, right, wide(left) @ wide(right)


def half_matmul(terms: int | None = None) -> tuple[Any, Any, Any]:
    """Sixteenths, which every half-precision type holds exactly. `terms` shortens each sum."""
    left, right = (np.round(each * 16) / 16 for each in matmul()[:2])
    left, right = left[:, :terms].copy(), right[:terms]
    return left, right, wide(left) @ wide(right)


def convolution() -> tuple[tuple[Any, Any, Any], dict[str, Any]]:
    """Images, filters and the output's gradient (NCHW, no padding), and the three answers."""
    images, filters, upstream = (
        normal(3, 4, 8, 16, 16),
        normal(4, 16, 8, 3, 3),
        normal(5, 4, 16, 14, 14),
    )
    output, by_images, by_filters = (np.zeros(each.shape) for each in (upstream, images, filters))
    for row, column in np.ndindex(3, 3):
        window = np.s_[:, :, row : row + 14, column : column + 14]
        patch, weights = wide(images[window]), wide(filters[:, :, row, column])
        output += np.einsum("nchw,oc->nohw", patch, weights)
        by_images[window] += np.einsum("nohw,oc->nchw", wide(upstream), weights)
        by_filters[:, :, row, column] = np.einsum("nohw,nchw->oc", wide(upstream), patch)
    answers = {
        "the output": output,
        "the images' gradient": by_images,
        "the filters' gradient": by_filters,
    }
    return (images, filters, upstream), answers


def fft() -> tuple[Any, Any]:
    signal = (normal(6, 8, 360) + 1j * normal(7, 8, 360)).astype(np.complex64)
    return signal, np.fft.fft(signal.astype(np.complex128))


def linear_system() -> tuple[Any, Any, Any, Any]:
    """A well-conditioned matrix, right-hand sides, the Cholesky factor and the solution."""
    root = wide(normal(8, 96, 96))
    matrix = (root @ root.T / 96 + np.eye(96)).astype(np.float32)
    sides = normal(9, 96, 4)
    return (
        matrix,
        sides,
        np.linalg.cholesky(wide(matrix)),
        np.linalg.solve(wide(matrix), wide(sides)),
    )


def spectra() -> tuple[Any, Any, Any, Any]:
    """A symmetric matrix and a tall one, the first's eigenvalues and the second's singular ones."""
    symmetric, tall = linear_system()[0], normal(19, 96, 48)
    eigenvalues = np.linalg.eigvalsh(wide(symmetric))
    return symmetric, tall, eigenvalues, np.linalg.svd(wide(tall), compute_uv=False)


def expect_factors(what: str, factors: list[Any], values: Any, matrix: Any) -> None:
    """Vectors are free in sign, so they are judged by the matrix that they give back."""
    left, got, right = map(wide, factors)
    expect(f"the list of {what}", got, values, REDUCED)
    expect(f"the matrix made from its {what}", left * got @ right, wide(matrix), REDUCED)


def attention() -> tuple[Any, Any, Any, Any]:
    """Queries, keys and values (batch, position, head, feature), in eighths, and the output."""
    query, key, value = (np.round(normal(seed, 2, 128, 4, 64) * 8) / 8 for seed in (20, 21, 22))
    weights = np.exp(np.einsum("bthf,bshf->bhts", wide(query), wide(key)) / 64**0.5)
    weights /= weights.sum(-1, keepdims=True)
    return query, key, value, np.einsum("bhts,bshf->bthf", weights, wide(value))


def rows_scaled_and_summed() -> tuple[Any, Any, Any]:
    """For a compiled kernel: an elementwise product, plus the sum of each row of the first."""
    left, right = normal(23, 64, 128), normal(24, 64, 128)
    return left, right, wide(left) * right + wide(left).sum(1, keepdims=True)


def sparse_product() -> tuple[Any, Any, Any]:
    matrix = normal(10, 128, 96) * (normal(11, 128, 96) > 1)
    dense = normal(12, 96, 16)
    return matrix, dense, wide(matrix) @ wide(dense)


def expect_random(first: Any, repeated: Any, other: Any) -> None:
    """Normal samples from one seed twice, and from another. Limits are over 7 standard errors."""
    first, repeated, other = (wide(np.asarray(each)) for each in (first, repeated, other))
    if not np.array_equal(first, repeated):
        raise WrongResult("one seed gave two different samples")
    deviations = {
        "mean": first.mean(),
        "standard deviation": first.std() - 1,
        "share within one deviation": (np.abs(first) < 1).mean() - 0.6827,
        "correlation with another seed": (first * other).mean(),
    }
    for name, deviation in deviations.items():
        if not abs(deviation) < 0.03:
            raise WrongResult(f"the sample's {name} is off by {deviation:.2g}")


def training() -> tuple[Any, Any, list[Any]]:
    """Inputs, targets and the starting weights of `tanh(inputs @ first) @ second`."""
    inputs = normal(13, 128, 16)
    return (
        inputs,
        np.tanh(inputs @ normal(14, 16, 8) / 4),
        [normal(15, 16, 32) / 4, normal(16, 32, 8) / 6],
    )


def expect_training(losses: list[float]) -> None:
    inputs, targets, weights = training()
    first, second = map(wide, weights)
    wanted = []
    for _ in range(STEPS):
        hidden = np.tanh(inputs @ first)
        residual = hidden @ second - targets
        wanted.append((residual**2).mean())
        slope = LEARNING_RATE * 2 * residual / residual.size
        first = first - inputs.T @ (slope @ second.T * (1 - hidden**2))
        second = second - hidden.T @ slope
    if not losses[-1] < 0.7 * losses[0]:
        raise WrongResult(f"the loss went from {losses[0]:.3g} to {losses[-1]:.3g}")
    expect("the loss", losses, wanted, REDUCED)
