"""The variables that make an image suit clusters."""

from __future__ import annotations

import os
import re
import shutil
import site
import sys
from pathlib import Path
from typing import Iterator

from verify.lockfile import Lock
from verify.mounts import is_driver_folder
from verify.outcome import Outcome, verdict
from verify.versions import numbers

# An older JAX passes over a backend that fails, and before 0.3.11 knows none named `cuda`.
_OBEYS_PLATFORMS_FROM = (0, 3, 14)


def suits_clusters(lock: Lock, shipped: bool) -> Outcome:
    """`shipped`: these are the settings that users get, not those of one hand-started container."""
    faults = [*_python(), *_library_path(lock), *_nvidia_runtime(lock)]
    warnings: list[str] = []
    (faults if shipped else warnings).extend(_kept_off_the_gpu(lock))
    preallocate = os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE", "")
    if lock.torch_mode == "shared" and preallocate.lower() not in ("false", "0"):
        faults.append(
            f"{_shown('XLA_PYTHON_CLIENT_PREALLOCATE')}, so JAX takes most of the GPU's memory "
            "from torch; set it to false"
        )
    warnings.extend(
        f"{_shown(name)}, so an install in a child image can replace parts of the stack"
        for name in ("PIP_CONSTRAINT", "UV_CONSTRAINT")
        if not os.environ.get(name)
    )
    fix = "correct the ENV line or the `-e` option that sets it"
    return verdict("the variables suit any cluster", faults, fix, warnings)


def _shown(name: str) -> str:
    return f"{name} is {os.environ[name]!r}" if name in os.environ else f"{name} is not set"


def _python() -> Iterator[str]:
    found = shutil.which("python")
    if not found or not Path(found).samefile(sys.executable):
        folder = Path(sys.executable).parent
        yield f"PATH leads to {found or 'no python'}; put {folder} first"
    if site.ENABLE_USER_SITE:
        yield (
            f"{_shown('PYTHONNOUSERSITE')}, so packages in a mounted home folder can replace "
            "the stack; set it to 1"
        )


def _library_path(lock: Lock) -> Iterator[str]:
    if lock.system_libraries:
        return  # the base image finds its own libraries this way
    for folder in filter(None, re.split("[:;]", os.environ.get("LD_LIBRARY_PATH", ""))):
        if not is_driver_folder(folder):
            yield (
                f"LD_LIBRARY_PATH holds {folder}, which is no driver folder and can hide the "
                "wheels' libraries; register other libraries with ldconfig instead"
            )


def _nvidia_runtime(lock: Lock) -> Iterator[str]:
    # A runtime rewrites this one (CDI sets it to `void`), so any value will do.
    if "NVIDIA_VISIBLE_DEVICES" not in os.environ:
        yield "NVIDIA_VISIBLE_DEVICES is not set, so the NVIDIA runtime hands over no GPU"
    capabilities = set(os.environ.get("NVIDIA_DRIVER_CAPABILITIES", "").split(","))
    if "all" not in capabilities and not {"compute", "utility"} <= capabilities:
        lacks = (
            "NVML, without which JAX sees no GPU" if "compute" in capabilities else "CUDA driver"
        )
        yield (
            f"{_shown('NVIDIA_DRIVER_CAPABILITIES')}, so the container gets no {lacks}; "
            "set it to compute,utility"
        )
    floor = re.search(r"cuda>=([\d.]+)", os.environ.get("NVIDIA_REQUIRE_CUDA", ""))
    major = numbers(lock.cuda)[0]
    if not floor or numbers(floor[1]) < (major,):
        yield (
            f"{_shown('NVIDIA_REQUIRE_CUDA')}, so the NVIDIA runtime admits the wrong drivers; "
            f"it needs at least cuda>={major}.0"
        )


def _kept_off_the_gpu(lock: Lock) -> Iterator[str]:
    jax = lock.wheels.get("jax")
    yield from _old_platforms(jax) if jax and numbers(jax) < _OBEYS_PLATFORMS_FROM else _platforms()
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        yield f"{_shown('CUDA_VISIBLE_DEVICES')}, which hides every GPU; unset it"


def _platforms() -> Iterator[str]:
    platforms = os.environ.get("JAX_PLATFORMS", "").split(",")
    if platforms[0] not in ("cuda", "gpu") or "cpu" not in platforms:
        yield (
            f"{_shown('JAX_PLATFORMS')}; only cuda,cpu both asks for the GPU and keeps "
            "host callbacks working"
        )
    if os.environ.get("JAX_PLATFORM_NAME") == "cpu":
        yield f"{_shown('JAX_PLATFORM_NAME')}, so JAX never uses the GPU; unset it"


def _old_platforms(jax: str) -> Iterator[str]:
    if os.environ.get("JAX_PLATFORM_NAME") != "gpu":
        yield f"{_shown('JAX_PLATFORM_NAME')}; with jax {jax} only gpu insists on the GPU"
    if "gpu" not in (os.environ.get("JAX_PLATFORMS") or "gpu").split(","):
        yield f"{_shown('JAX_PLATFORMS')}, which can keep jax {jax} off the GPU; unset it"
