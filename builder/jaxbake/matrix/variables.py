"""The values of `env` that would break the stack, by the rules that verification goes by."""

import re
from collections.abc import Callable
from typing import NamedTuple

from jaxbake.errors import BadValue

_PYTHON = "/opt/python/bin"
_AT_RUN_TIME = "Set it for one run instead: `jaxbake run -e`, or `--no-gpu` for the CPU."
_LEAVE_OUT = "Remove it."


class _Guard(NamedTuple):
    harm: str
    way_out: str = _LEAVE_OUT
    admits: Callable[[str], object] = lambda _: False


def inherits(name: str, item: str) -> bool:
    """Whether this item of a search path stands for the value that the stack gives it."""
    return name.endswith("PATH") and item in (f"${name}", f"${{{name}}}")


def _finds_python_first(path: str) -> bool:
    for folder in path.split(":"):
        if inherits("PATH", folder) or folder.rstrip("/") == _PYTHON:
            return True
        if re.fullmatch(r"(/usr(/local)?)?/s?bin/?|.*/(cuda|conda|\.?venv)[^/]*/bin/?", folder):
            return False
    return False


def _has_compute(capabilities: str) -> bool:
    named = set(capabilities.split(","))
    return "all" in named or {"compute", "utility"} <= named


_OTHER_TOOLKIT = _Guard(
    "would put another toolkit in place of the locked one", "Remove it. `flavor: devel` has nvcc."
)
_UNCONSTRAINED = _Guard("would let an install replace parts of the stack")
_GUARDS = {
    "PATH": _Guard(
        f"would not lead to the Python in {_PYTHON} first",
        "Keep the stack's folders before the system's: \"/app/bin:$PATH\".",
        _finds_python_first,
    ),
    "LD_LIBRARY_PATH": _Guard(
        "would hide the locked CUDA libraries or the driver's",
        "Register the folder in `setup`: echo /app/lib >/etc/ld.so.conf.d/app.conf && ldconfig",
    ),
    "LD_PRELOAD": _Guard(
        "would load a second CUDA library",
        admits=lambda it: not re.search(r"lib(cu(?!rl)|nccl|nv)", it),
    ),
    "PYTHONHOME": _Guard("would take Python's own library away"),
    "PYTHONPATH": _Guard(
        "would put another environment's packages before the locked ones",
        "Name those packages in `packages`.",
        lambda it: not re.search("(site|dist)-packages", it),
    ),
    "PYTHONNOUSERSITE": _Guard(
        "would let packages in a mounted home folder replace the stack",
        admits=lambda it: it not in ("", "0"),
    ),
    "JAX_PLATFORMS": _Guard(
        "would keep JAX off the GPU, or break its host callbacks",
        _AT_RUN_TIME,
        lambda it: it == "cuda,cpu",
    ),
    "JAX_PLATFORM_NAME": _Guard("would keep JAX off the GPU", _AT_RUN_TIME, lambda it: it == "gpu"),
    "CUDA_VISIBLE_DEVICES": _Guard(
        "would hide every GPU", _AT_RUN_TIME, lambda it: it.strip() not in ("", "-1")
    ),
    "NVIDIA_VISIBLE_DEVICES": _Guard(
        "would keep NVIDIA's runtime from handing over the GPUs", admits=lambda it: it == "all"
    ),
    "NVIDIA_DRIVER_CAPABILITIES": _Guard(
        "would leave the container without the CUDA driver or NVML",
        "Add to the stack's: compute,utility,graphics.",
        _has_compute,
    ),
    "NVIDIA_REQUIRE_CUDA": _Guard("would admit other drivers than the stack's", "Use `driver`."),
    "XLA_FLAGS": _OTHER_TOOLKIT._replace(
        way_out="Remove --xla_gpu_cuda_data_dir.", admits=lambda it: "cuda_data_dir" not in it
    ),
    "CUDA_HOME": _OTHER_TOOLKIT,
    "CUDA_ROOT": _OTHER_TOOLKIT,
    "PIP_CONSTRAINT": _UNCONSTRAINED,
    "UV_CONSTRAINT": _UNCONSTRAINED,
}


def check_variable(name: str, value: str) -> None:
    if (guard := _GUARDS.get(name)) and not guard.admits(value):
        raise BadValue(f"this value of {name} {guard.harm}", guard.way_out)
