"""torch's workloads, in calls that every release from 2.0 on has."""

from __future__ import annotations

import importlib
import re
from functools import partial
from typing import Any

import torch

from verify.outcome import Fault, Unavailable, WrongResult
from verify.versions import numbers
from verify.workloads import reference
from verify.workloads.reference import FULL, HALF, REDUCED, expect
from verify.workloads.target import AMPERE, Target


def find_devices(platform: str) -> list[Any]:
    if platform == "cpu":
        return [torch.device("cpu")]
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        raise Fault(
            f"torch {torch.__version__} cannot start on the GPU: {error}\n"
            "Fix: install a CUDA build of torch that this driver supports"
        ) from error
    # Without it torch would convolve with its own kernels, and say nothing.
    if not torch.backends.cudnn.is_available() or not torch.backends.cudnn.version():
        raise Fault("torch finds no cuDNN.\nFix: reinstall the locked nvidia-cudnn")
    return [torch.device("cuda", index) for index in range(torch.cuda.device_count())]


def fetched(tensor: Any, device: Any) -> Any:
    if tensor.device != device:
        raise WrongResult(f"the result lies on {tensor.device} instead of {device}")
    return tensor.detach().cpu().numpy()


def _put(target: Target, *arrays: Any) -> list[Any]:
    return [torch.tensor(array, device=target.device) for array in arrays]


def matmul(target: Target) -> None:
    *arrays, want = reference.matmul()
    left, right = _put(target, *arrays)
    # A variable or NVIDIA's containers can switch TF32 on for torch.
    limit = REDUCED if target.capability else FULL
    expect("the float32 product", fetched(left @ right, target.device), want, limit)


def half_matmul(target: Target, name: str) -> None:
    if name == "bfloat16":
        target.require(AMPERE)
    elif not target.capability and numbers(torch.__version__) < (2, 2):
        raise Unavailable("on the CPU it needs torch 2.2")
    # On some CPUs torch 2.0 rounds to 7 bits after every term, and a long sum drifts too far.
    *arrays, want = reference.half_matmul(terms=None if target.capability else 32)
    left, right = (each.to(getattr(torch, name)) for each in _put(target, *arrays))
    got = fetched((left @ right).float(), target.device)
    expect(f"the {name} product", got, want, HALF[name])


def convolution(target: Target) -> None:
    arrays, answers = reference.convolution()
    images, filters, upstream = _put(target, *arrays)
    output = torch.nn.functional.conv2d(images.requires_grad_(), filters.requires_grad_())
    output.backward(upstream)
    for (what, want), got in zip(answers.items(), (output, images.grad, filters.grad)):
        expect(what, fetched(got, target.device), want, REDUCED)


def fft(target: Target) -> None:
    signal, want = reference.fft()
    expect("the spectrum", fetched(torch.fft.fft(*_put(target, signal)), target.device), want, FULL)


def linear_algebra(target: Target) -> None:
    *arrays, factor, solution = reference.linear_system()
    matrix, sides = _put(target, *arrays)
    expect(
        "the Cholesky factor",
        fetched(torch.linalg.cholesky(matrix), target.device),
        factor,
        REDUCED,
    )
    expect(
        "the solution", fetched(torch.linalg.solve(matrix, sides), target.device), solution, REDUCED
    )


def decompositions(target: Target) -> None:
    symmetric, tall, eigenvalues, singular_values = reference.spectra()
    pair = torch.linalg.eigh(*_put(target, symmetric))
    values, vectors = (fetched(each, target.device) for each in pair)
    reference.expect_factors("eigenvalues", [vectors, values, vectors.T], eigenvalues, symmetric)
    triple = torch.linalg.svd(*_put(target, tall), full_matrices=False)
    factors = [fetched(each, target.device) for each in triple]
    reference.expect_factors("singular values", factors, singular_values, tall)


def sparse_product(target: Target) -> None:
    *arrays, want = reference.sparse_product()
    matrix, dense = _put(target, *arrays)
    product = torch.sparse.mm(matrix.to_sparse(), dense)
    expect("the product", fetched(product, target.device), want, REDUCED)


def random_numbers(target: Target) -> None:
    def sample(seed: int) -> Any:
        generator = torch.Generator(device=target.device).manual_seed(seed)
        return fetched(
            torch.randn(reference.SAMPLES, generator=generator, device=target.device), target.device
        )

    reference.expect_random(sample(1), sample(1), sample(2))


def training(target: Target) -> None:
    *arrays, start = reference.training()
    inputs, targets = _put(target, *arrays)
    weights = [each.requires_grad_() for each in _put(target, *start)]
    losses = []
    for _ in range(reference.STEPS):
        loss = ((torch.tanh(inputs @ weights[0]) @ weights[1] - targets) ** 2).mean()
        slopes = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            for weight, slope in zip(weights, slopes):
                weight -= reference.LEARNING_RATE * slope
        losses.append(float(fetched(loss, target.device)))
    reference.expect_training(losses)


def compiled(target: Target) -> None:
    """In a check of its own: it takes compilers, and on the CPU far longer than all the rest."""

    def function(left: Any, right: Any) -> Any:
        return left * right + left.sum(1, keepdim=True)

    try:
        kernel = torch.compile(function, fullgraph=True)  # nothing is compiled yet
    except RuntimeError as error:
        if not re.search("not (yet )?supported", str(error)):  # of a Python that is too new
            raise
        raise Unavailable(str(error)) from error
    *arrays, want = reference.rows_scaled_and_summed()
    expect("the output", fetched(kernel(*_put(target, *arrays)), target.device), want, FULL)


def all_reduce(devices: list[Any]) -> None:
    shares = reference.normal(17, len(devices), 4096)
    tensors = [torch.tensor(share, device=device) for share, device in zip(shares, devices)]
    importlib.import_module("torch.cuda.nccl").all_reduce(tensors)  # in place
    for tensor, device in zip(tensors, devices):
        expect(f"the sum on {device}", fetched(tensor, device), reference.wide(shares).sum(0), FULL)


COLLECTIVES = {"all-reduce": all_reduce}  # its all-to-all needs a process for each GPU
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
