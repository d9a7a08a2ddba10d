"""NVRTC, with which cuDNN compiles its attention kernels at their first use."""

from __future__ import annotations

import ctypes

from verify.cuda import wheel_libraries
from verify.installed import jax_cuda_major
from verify.loader import open_as


def open_nvrtc(callers: list[str]) -> ctypes.CDLL | None:
    """The copy that these libraries would get by name, or else the wheel's. None without any."""
    wheel = wheel_libraries().get("nvrtc")
    major = jax_cuda_major()
    name = wheel.file_name if wheel else f"libnvrtc.so.{'11.2' if major == 11 else major}"
    try:
        return open_as(callers, name)
    except OSError:
        return ctypes.CDLL(wheel.path) if wheel else None


def refusal(nvrtc: ctypes.CDLL) -> str | None:
    """What it says against an empty kernel. Only compiling makes it look for its builtins."""
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    source = b"__global__ void empty() {}"
    code = nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"empty.cu", 0, None, None)
    code = code or nvrtc.nvrtcCompileProgram(program, 0, None)
    if not code:
        return None
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value + 1)
    nvrtc.nvrtcGetProgramLog(program, log)
    return " ".join(log.value.decode(errors="replace").split()) or f"error {code}"
