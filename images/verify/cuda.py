"""CUDA's libraries: what they are called, who provides them here, and their own versions."""

from __future__ import annotations

import ctypes
import os
import re
from dataclasses import dataclass
from pathlib import Path

from verify.installed import CUDA_WHEEL, Distribution, distributions, jax_cuda_major
from verify.loader import path_of
from verify.lockfile import Lock
from verify.versions import numbers

# Family -> the function that tells its version. A library comes after those that it needs.
FAMILIES = {
    "cudart": "cudaRuntimeGetVersion",
    "nvJitLink": "nvJitLinkVersion",
    "nvrtc-builtins": None,
    "nvrtc": "nvrtcVersion",
    "cublasLt": "cublasLtGetProperty",
    "cublas": "cublasGetProperty",
    "cusparse": "cusparseGetProperty",
    "cusolver": "cusolverGetProperty",
    "cufft": "cufftGetProperty",
    "curand": "curandGetProperty",
    "cupti": None,
    "nccl": "ncclGetVersion",
    "cusparseLt": None,
    "cufile": None,
    "nvshmem_host": None,
    "nvToolsExt": None,
    "cudnn": "cudnnGetProperty",
}
# Without these JAX fails at the first array, matmul, convolution, FFT or solve.
ESSENTIAL = ("cudart", "cublas", "cusparse", "cusolver", "cufft", "cudnn")

_FILE_NAME = re.compile(r"lib([\w-]+)\.so(\.\d+)*")
# What follows `.so.` where it is not the CUDA major.
_SONAME_ENDINGS = {
    10: {"cudart": "10.2"},
    11: {"cudart": "11.0", "cufft": "10"},
    12: {"cufft": "11", "cusolver": "11"},
    13: {"cufft": "12", "cusolver": "12", "cusparse": "12"},
}


@dataclass(frozen=True)
class Library:
    family: str  # "cublas", or a part of cuDNN such as "cudnn_ops"
    path: str  # or only a soname, where the system is to provide it
    owner: Distribution | None

    @property
    def file_name(self) -> str:
        return Path(self.path).name

    def __str__(self) -> str:
        return f"{self.path} of {self.owner or 'the system'}"


def family_of(path: str) -> str | None:
    match = _FILE_NAME.fullmatch(Path(path).name)
    if match and (match[1] in FAMILIES or match[1].startswith("cudnn_")):
        return match[1]
    return None


def wheel_libraries() -> dict[str, Library]:
    """NVIDIA's wheels come first; torch is the provider only of what it alone brings."""
    owners = [each for name, each in sorted(distributions().items()) if CUDA_WHEEL.fullmatch(name)]
    owners += [each for each in distributions().values() if each.name == "torch"]
    found: dict[str, Library] = {}
    for owner in owners:
        # Of libfoo.so and libfoo.so.12, the loader is asked for the second.
        for path in sorted((file.path for file in owner.files if file.native), key=_soname_first):
            family = family_of(path)
            if family and "/stubs/" not in path:
                found.setdefault(family, Library(family, os.path.realpath(path), owner))
    return found


def _soname_first(path: str) -> tuple[bool, int]:
    return path.endswith(".so"), len(path)


def libraries(lock: Lock | None) -> list[Library]:
    """Every library with its one provider, in an order in which they can be loaded."""
    found = wheel_libraries()
    major = jax_cuda_major()
    for family in ESSENTIAL if major else ():
        if family not in found:
            found[family] = Library(family, _system_soname(family, major or 0, lock), None)
    order = list(FAMILIES)
    return sorted(
        found.values(),
        key=lambda each: (
            order.index(each.family) if each.family in order else len(order),
            each.path,
        ),
    )


def _system_soname(family: str, major: int, lock: Lock | None) -> str:
    if family == "cudnn":
        jaxlib = distributions().get("jaxlib")
        built_for = 8 if jaxlib and numbers(jaxlib.version) < (0, 4, 29) else 9
        return f"libcudnn.so.{numbers(lock.cudnn)[0] if lock else built_for}"
    if family == "cusolver" and lock and lock.cuda == "11.0":
        return "libcusolver.so.10"
    endings = _SONAME_ENDINGS.get(major, _SONAME_ENDINGS[max(_SONAME_ENDINGS)])
    return f"lib{family}.so.{endings.get(family, major)}"


def files_of(library: Library) -> list[Path]:
    """Where a library lies, with the parts beside it for a system's cuDNN. Raises OSError."""
    if library.owner:
        return [Path(library.path)]
    path = Path(path_of(ctypes.CDLL(library.path)))
    if library.family != "cudnn":
        return [path]
    return [path, *sorted(path.parent.glob(library.path.replace("cudnn", "cudnn_*")))]


def reported_version(library: Library, handle: ctypes.CDLL) -> tuple[int, ...] | None:
    """None where the library has no way to tell, or none without a driver."""
    version = _asked_version(library.family, handle)
    if version or library.owner:
        return version
    # Before CUDA 12 the runtime tells nothing without a driver, but a system's file name does.
    in_name = numbers(path_of(handle).rpartition(".so.")[2])
    return in_name if len(in_name) > 2 else None


def _asked_version(family: str, handle: ctypes.CDLL) -> tuple[int, ...] | None:
    name = FAMILIES.get(family)
    if not name or not hasattr(handle, name):
        return None
    ask = getattr(handle, name)
    values = [ctypes.c_int() for _ in range(3)]
    first, second, _ = map(ctypes.byref, values)
    if name.endswith("GetProperty"):
        failed = any(ask(index, ctypes.byref(value)) for index, value in enumerate(values))
        return None if failed else tuple(value.value for value in values)
    if family in ("nvrtc", "nvJitLink"):
        return None if ask(first, second) else (values[0].value, values[1].value)
    if ask(first) or not values[0].value:
        return None
    code = values[0].value
    if family == "cudart":
        return code // 1000, code % 1000 // 10
    major_unit = 10000 if code >= 10000 else 1000  # NCCL widened its minor at 2.9
    return code // major_unit, code % major_unit // 100, code % 100
