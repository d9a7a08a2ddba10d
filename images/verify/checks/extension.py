"""torch builds a CUDA extension with a devel image's compilers, and imports it."""

from __future__ import annotations

import importlib
import os
import tempfile
from importlib.machinery import ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from typing import Any, Iterator

from verify.checks.libraries import mapped_copies
from verify.checks.nvcc import FIX, architecture_for, code_faults, loadable
from verify.frameworks import import_framework
from verify.installed import torch_cuda_major
from verify.lockfile import Lock
from verify.outcome import SKIPPED, Fault, Outcome, announce, verdict
from verify.versions import numbers

_NAME = "jaxbake_extension"
# nvcc reads a file once for each architecture, so torch's slow headers are left to g++.
_KERNEL = r"""
#include <c10/util/Half.h>

__global__ void twice(float* values) { values[threadIdx.x] *= c10::Half(2.f); }

void launch(float* values, int count, cudaStream_t stream) {
    twice<<<1, count, 0, stream>>>(values);
}
"""
_BINDING = r"""
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAException.h>
#include <torch/csrc/utils/pybind.h>

void launch(float* values, int count, cudaStream_t stream);

at::Tensor twice(const at::Tensor& values) {
    if (!values.is_cuda()) return values.mul(2);
    at::Tensor result = values.clone();
    launch(result.data_ptr<float>(), result.numel(), at::cuda::getCurrentCUDAStream());
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return result;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("twice", &twice); }
"""


def builds(lock: Lock, run_on: str | None = None) -> Outcome:
    """`run_on`: the compute capability of the visible GPU."""
    if torch_cuda_major() != numbers(lock.cuda)[0]:
        return Outcome(SKIPPED, f"torch is not built for the CUDA major of nvcc {lock.cuda}")
    gpus = {"this GPU": run_on} if run_on else lock.gpus
    if run_on and run_on not in lock.gpus.values():
        os.environ["TORCH_CUDA_ARCH_LIST"] = architecture_for(run_on)
    torch = import_framework("torch")
    with tempfile.TemporaryDirectory() as folder:
        extension = _build(Path(folder))
        faults = [
            f"with TORCH_CUDA_ARCH_LIST={os.environ.get('TORCH_CUDA_ARCH_LIST')}, {fault}"
            for fault in code_faults(Path(folder, f"{_NAME}.so"), gpus)
        ]
    faults += mapped_copies(lock)
    if not faults:
        faults += _wrong_results(torch, extension, "cuda" if run_on else "cpu")
    did = "its kernel is right" if run_on else "takes a CPU tensor"
    return verdict(f"torch builds a CUDA extension, which imports and {did}", faults, FIX)


def _build(folder: Path) -> Any:
    sources = {folder / "kernel.cu": _KERNEL, folder / "binding.cpp": _BINDING}
    for path, text in sources.items():
        path.write_text(text)
    built = folder / f"{_NAME}.so"
    announce("building an extension with torch.utils.cpp_extension")
    try:
        try:
            load = importlib.import_module("torch.utils.cpp_extension").load
            return load(_NAME, list(map(str, sources)), build_directory=str(folder))
        except ImportError:
            if not built.exists():
                raise
            return _import(loadable(built))
    except Exception as error:
        lines = [line[:300] for line in str(error).splitlines()]
        said = "\n".join(([line for line in lines if "error" in line] or lines)[-6:])
        raise Fault(f"the extension fails: {type(error).__name__}: {said}\nFix: {FIX}") from error


def _import(path: str) -> Any:
    loader = ExtensionFileLoader(_NAME, path)
    spec = spec_from_loader(_NAME, loader)
    assert spec
    module = module_from_spec(spec)
    loader.exec_module(module)
    return module


def _wrong_results(torch: Any, extension: Any, device: str) -> Iterator[str]:
    announce(f"calling the extension on {device}")
    result = extension.twice(torch.arange(32.0, device=device)).tolist()
    if result != [2.0 * index for index in range(32)]:
        yield f"the extension gives wrong numbers: {result}"
