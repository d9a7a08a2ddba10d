"""JAX computes on the GPU, or on the CPU because it was told to, or else raises.

`JAX_PLATFORMS=cuda,cpu` does not see to that: where no NVIDIA device exists, `backends` in
jax/_src/xla_bridge.py passes over `cuda`. And no release of JAX says how to hand a GPU over.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from typing import Any

_DEVICES = ("/dev/nvidiactl", "/dev/nvidia0", "/dev/dxg")  # those that JAX looks for
_GPU = {"cuda", "gpu"}
_ADVICE = (
    "Hand over a GPU with `docker run --gpus all` or `apptainer run --nv`; on a cluster, also ask "
    "the scheduler for one. To run on the CPU, set JAX_PLATFORMS=cpu."
)


class GpuUnavailable(RuntimeError):
    advice = _ADVICE

    def __str__(self) -> str:
        return f"{super().__str__()}\n{self.advice}"


def guard_backends(bridge: Any) -> None:
    """Every computation asks `bridge.backends` first, and importing JAX does not."""
    start = getattr(bridge, "backends", None)
    if start is None or start.__module__ != bridge.__name__:
        return  # this module only passes on the names of another
    # An image with an old JAX sets this, and that JAX lets it prevail over JAX_PLATFORMS.
    if os.environ.get("JAX_PLATFORMS") == "cpu" and _setting("jax_platform_name") == "gpu":
        _config().update("jax_platform_name", "cpu")
    has_started = False

    @functools.wraps(start)
    def backends() -> Any:
        nonlocal has_started
        found = start() if has_started or not _wants_gpu() else _with_gpu(start)
        has_started = True
        return found

    bridge.backends = backends


def spare_the_driver(plugin: Any) -> None:
    """The plugin's check of versions calls the driver even for a run on the CPU.

    With no driver it logs a traceback, or crashes in CUPTI 13.2. JAX's own switch for it,
    JAX_SKIP_CUDA_CONSTRAINTS_CHECK, prints a line into the program's output.
    """
    if not hasattr(plugin, "_check_cuda_versions"):
        return
    register, check = plugin.initialize, plugin._check_cuda_versions

    @functools.wraps(register)
    def initialize() -> None:
        platforms = _setting("jax_platforms")
        is_left_out = platforms and _GPU.isdisjoint(platforms.split(","))
        if is_left_out or not _has_gpu() or not _has_driver():
            plugin._check_cuda_versions = lambda *_, **__: None
        try:
            register()
        finally:
            plugin._check_cuda_versions = check

    plugin.initialize = initialize


def _with_gpu(start: Any) -> Any:
    if not _has_gpu():
        raise GpuUnavailable(f"This container has no GPU: none of {', '.join(_DEVICES)} exists.")
    try:
        found = start()
    except RuntimeError as error:
        raise GpuUnavailable(f"JAX cannot use the GPU. {error}") from error
    if _GPU.isdisjoint(found):
        raise GpuUnavailable("JAX cannot use the GPU. TF_CPP_MIN_LOG_LEVEL=0 shows why.")
    return found


def _wants_gpu() -> bool:
    """Whether the default backend is to be the GPU. A program may have changed the settings."""
    return (_setting("jax_platform_name") or _setting("jax_platforms").split(",")[0]) in _GPU


def _has_gpu() -> bool:
    return any(map(os.path.exists, _DEVICES))


def _has_driver() -> bool:
    """Apptainer without `--nv` shows the host's devices, but not its libraries."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _setting(name: str) -> str:
    return str(_config().values.get(name) or "").lower()


def _config() -> Any:
    return sys.modules["jax._src.config"].config
