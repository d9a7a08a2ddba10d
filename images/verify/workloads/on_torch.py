"""torch's workloads, in calls that every release from 2.0 on has."""

from __future__ import annotations

import importlib
from typing import Any

import torch

from verify.outcome import Fault, WrongResult
from verify.workloads import reference
from verify.workloads.reference import FULL, HALF, REDUCED, expect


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


def _put(device: Any, *arrays: Any) -> list[Any]:
    return [torch.tensor(array, device=device) for array in arrays]


def matmul(device: Any) -> None:
    *arrays, want = reference.matmul()
    left, right = _put(device, *arrays)
    # A variable or NVIDIA's containers can switch TF32 on for torch.
    limit = REDUCED if device.type == "cuda" else FULL
    expect("the float32 product", fetched(left @ right, device), want, limit)


def half_matmul(device: Any) -> None:
    # On some CPUs torch 2.0 rounds to 7 bits after every term, and a long sum drifts too far.
    *arrays, want = reference.half_matmul(terms=32 if device.type == "cpu" else None)
    if device.type == "cpu":
        names = ["bfloat16"]  # torch before 2.2 has no float16 product on the CPU
    else:
        names = list(HALF) if torch.cuda.get_device_capability(device)[0] >= 8 else ["float16"]
    for name in names:
        left, right = (each.to(getattr(torch, name)) for each in _put(device, *arrays))
        expect(f"the {name} product", fetched((left @ right).float(), device), want, HALF[name])


def convolution(device: Any) -> None:
    arrays, answers = reference.convolution()
    images, filters, upstream = _put(device, *arrays)
    output = torch.nn.functional.conv2d(images.requires_grad_(), filters.requires_grad_())
    output.backward(upstream)
    for (what, want), got in zip(answers.items(), (output, images.grad, filters.grad)):
        expect(what, fetched(got, device), want, REDUCED)


def fft(device: Any) -> None:
    signal, want = reference.fft()
    expect("the spectrum", fetched(torch.fft.fft(*_put(device, signal)), device), want, FULL)


def linear_algebra(device: Any) -> None:
    *arrays, factor, solution = reference.linear_system()
    matrix, sides = _put(device, *arrays)
    expect("the Cholesky factor", fetched(torch.linalg.cholesky(matrix), device), factor, REDUCED)
    expect("the solution", fetched(torch.linalg.solve(matrix, sides), device), solution, REDUCED)


def sparse_product(device: Any) -> None:
    *arrays, want = reference.sparse_product()
    matrix, dense = _put(device, *arrays)
    product = torch.sparse.mm(matrix.to_sparse(), dense)
    expect("the product", fetched(product, device), want, REDUCED)


def random_numbers(device: Any) -> None:
    def sample(seed: int) -> Any:
        generator = torch.Generator(device=device).manual_seed(seed)
        return fetched(torch.randn(reference.SAMPLES, generator=generator, device=device), device)

    reference.expect_random(sample(1), sample(1), sample(2))


def training(device: Any) -> None:
    *arrays, start = reference.training()
    inputs, targets = _put(device, *arrays)
    weights = [each.requires_grad_() for each in _put(device, *start)]
    losses = []
    for _ in range(reference.STEPS):
        loss = ((torch.tanh(inputs @ weights[0]) @ weights[1] - targets) ** 2).mean()
        slopes = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            for weight, slope in zip(weights, slopes):
                weight -= reference.LEARNING_RATE * slope
        losses.append(float(fetched(loss, device)))
    reference.expect_training(losses)


def all_reduce(devices: list[Any]) -> None:
    shares = reference.normal(17, len(devices), 4096)
    tensors = [torch.tensor(share, device=device) for share, device in zip(shares, devices)]
    importlib.import_module("torch.cuda.nccl").all_reduce(tensors)  # in place
    for tensor, device in zip(tensors, devices):
        expect(f"the sum on {device}", fetched(tensor, device), reference.wide(shares).sum(0), FULL)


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
