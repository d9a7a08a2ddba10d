"""The smallest programs that make XLA start, compile, launch and communicate.

Each takes the GPU's architecture, such as 90, and returns how it ended and what it did.
"""

from __future__ import annotations

import ctypes
import importlib
import inspect
import sys
from functools import partial
from pathlib import Path
from typing import Any, Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

DONE, UNAVAILABLE = "done", "unavailable"
_SIDE = 64
# Name -> the type of the inputs, that of the result, the precision.
_PRECISIONS = {
    "f32": ("float32", "float32", "highest"),
    "f64": ("float64", "float64", "highest"),
    "f16": ("float16", "float16", None),
    "int8": ("int8", "int32", None),
    "tf32": ("float32", "float32", "tensorfloat32"),
    "bf16": ("bfloat16", "bfloat16", None),
    "fp8": ("float8_e4m3fn", "bfloat16", None),
}
# Backend -> its name, and its first architecture.
_PALLAS = {"triton": ("Triton", 80), "mosaic_gpu": ("Mosaic GPU", 90)}


def start(sm: int) -> tuple[str, str]:
    try:
        devices = jax.devices()
        if devices[0].platform != "gpu":
            raise RuntimeError(f"JAX chose the platform {devices[0].platform}")
    except RuntimeError:
        _log_why_cusparse_does_not_load()
        raise
    return DONE, f"JAX {jax.__version__} chose {len(devices)} x {devices[0].device_kind}"


def _log_why_cusparse_does_not_load() -> None:
    """JAX only says that it was not found, when it needs a newer nvJitLink."""
    paths = [path for it in sys.path for path in Path(it).glob("nvidia/*/lib/libcusparse.so.*")]
    try:
        ctypes.CDLL(str(paths[0]) if paths else "libcusparse.so.12")
    except OSError as error:
        sys.stderr.write(f"{error}\n")


def elementwise(sm: int) -> tuple[str, str]:
    jax.jit(lambda x: jnp.sin(x) + 1)(_ones("float32")).block_until_ready()  # sin is in libdevice
    return DONE, "an elementwise kernel compiled and launched"


def graph(sm: int) -> tuple[str, str]:
    """From five kernels on XLA records a CUDA graph, where it takes the driver to be new enough."""

    def chain(x: Any) -> Any:
        for _ in range(6):
            x = x.T + x
            x = x / x.sum(axis=0)  # a reduction ends a kernel
        return x

    jax.jit(chain)(_ones("float32")).block_until_ready()
    return DONE, "a row of kernels compiled and launched"


def matmul(name: str, sm: int) -> tuple[str, str]:
    given, result, precision = _PRECISIONS[name]
    multiply = partial(lax.dot, precision=precision, preferred_element_type=getattr(jnp, result))
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", before or name == "f64")
    try:
        jax.jit(multiply)(_ones(given), _ones(given)).block_until_ready()
    finally:
        jax.config.update("jax_enable_x64", before)
    return DONE, f"a matmul in {name} compiled and launched"


def pallas(backend: str | None, sm: int) -> tuple[str, str]:
    """With no backend, it is the one that this JAX takes unasked."""
    from jax.experimental import pallas as pl

    mosaic_by_default = jax.config.values.get("jax_pallas_use_mosaic_gpu")
    used = backend or ("mosaic_gpu" if mosaic_by_default else "triton")
    title, first = _PALLAS[used]
    if sm < first:
        return UNAVAILABLE, f"Pallas's {title} backend needs compute capability {first / 10}"
    try:  # JAX hides the name of a module that its backend lacks
        importlib.import_module(f"jax._src.pallas.{used}.lowering")
    except ImportError as error:
        if (error.name or "jax").startswith(("jax", "triton")):
            return UNAVAILABLE, f"this JAX comes without Pallas's {title} backend ({error})"
        raise

    def add_one(given: Any, result: Any) -> None:
        result[...] = given[...] + 1

    x = _ones("float32")
    options = _asking_for_triton(pl) if backend else {}
    shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    jax.jit(pl.pallas_call(add_one, out_shape=shape, **options))(x).block_until_ready()
    return DONE, f"a Pallas kernel compiled with {title} and launched"


def _asking_for_triton(pl: Any) -> dict[str, Any]:
    if "backend" in inspect.signature(pl.pallas_call).parameters:
        return {"backend": "triton"}
    if not jax.config.values.get("jax_pallas_use_mosaic_gpu"):
        return {}  # it is the only one, or the default
    triton = importlib.import_module("jax._src.pallas.triton.core")
    parameters = getattr(triton, "CompilerParams", None)
    return {"compiler_params": parameters()} if parameters else {}


def collective(title: str, function: Callable[[Any], Any] | None, sm: int) -> tuple[str, str]:
    """With no function, rows are resharded into columns."""
    if jax.device_count() < 2:
        return UNAVAILABLE, "the image's variables leave JAX one device"
    mesh = Mesh(np.array(jax.devices()), ("g",))
    rows, columns = PartitionSpec("g"), PartitionSpec(None, "g")
    if function:
        shard_map = getattr(jax, "shard_map", None)
        shard_map = shard_map or importlib.import_module("jax.experimental.shard_map").shard_map
        program = jax.jit(shard_map(function, mesh=mesh, in_specs=rows, out_specs=rows))
    else:
        program = jax.jit(lambda x: x, out_shardings=NamedSharding(mesh, columns))
    program(_ones("float32", NamedSharding(mesh, rows))).block_until_ready()
    return DONE, f"{title} over two devices compiled and ran"


def _ones(dtype: str, where: Any = None) -> Any:
    """Made on the host, so that every launch is one of the workload itself."""
    return jax.device_put(np.ones((_SIDE, _SIDE), getattr(jnp, dtype).dtype), where)


WORKLOADS = {
    "start": start,
    "elementwise": elementwise,
    "graph": graph,
    **{f"matmul-{name}": partial(matmul, name) for name in _PRECISIONS},
    "pallas": partial(pallas, None),
    "pallas-triton": partial(pallas, "triton"),
    "all-reduce": partial(collective, "an all-reduce", lambda x: lax.psum(x, "g")),
    "all-gather": partial(
        collective, "an all-gather", lambda x: lax.all_gather(x, "g", tiled=True)
    ),
    "reduce-scatter": partial(
        collective, "a reduce-scatter", lambda x: lax.psum_scatter(x, "g", tiled=True)
    ),
    "all-to-all": partial(
        collective, "an all-to-all", lambda x: lax.all_to_all(x, "g", 0, 0, tiled=True)
    ),
    "resharding": partial(collective, "a resharding", None),
}
