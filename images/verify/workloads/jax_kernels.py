"""JAX's workloads that must reach one library or compiler of the GPU.

The `cpu` check leaves them out. Their CPU forms are for the tests of this file.
"""

from __future__ import annotations

import importlib
import importlib.util
import re
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from verify.installed import distributions
from verify.nvrtc import open_nvrtc
from verify.outcome import Unavailable
from verify.versions import dotted, numbers
from verify.workloads import on_jax, reference
from verify.workloads.reference import FULL, HALF, REDUCED, expect
from verify.workloads.target import AMPERE, Target

_COMPILER_OPTIONS_FROM = (0, 4, 25)
_PALLAS_FROM = (0, 4, 25)  # before, it needs jax-triton
_ATTENTION_FROM = (0, 4, 31)
# On other GPUs attention came later than cuDNN's other kernels, in releases that vary.
_ALWAYS_HAS_ATTENTION = ("8.0", "8.6", "8.9", "9.0", "10.0")
_NO_ATTENTION = re.compile("No valid engine configs|No (valid )?execution plans|requires cuDNN")


def _require_jax(oldest: tuple[int, ...]) -> None:
    if numbers(jax.__version__) < oldest:
        raise Unavailable(f"it needs jax {dotted(oldest)}")


def cublas_matmul(target: Target, lt: bool) -> None:
    """Left to itself, XLA may compile every product with Triton, and a dead cuBLAS goes unseen."""
    left, right, want = reference.matmul()
    if not lt and numbers(jax.__version__) < _COMPILER_OPTIONS_FROM:
        # Triton takes no complex numbers.
        operands = (each.astype(np.complex64) for each in (left * 1j, right))
        (got,) = on_jax.run(target, jnp.matmul, *operands)
        expect("the complex product", got, want * 1j, REDUCED)
        return
    _require_jax(_COMPILER_OPTIONS_FROM)
    options = {"xla_gpu_enable_triton_gemm": False, "xla_gpu_enable_cublaslt": lt}
    arguments = jax.device_put((left, right), target.device)
    compiled = jax.jit(jnp.matmul).lower(*arguments).compile(options)
    expect("the product", on_jax.fetched(compiled(*arguments), target.device), want, REDUCED)
    if target.capability and ("__cublas$lt" if lt else "__cublas") not in compiled.as_text():
        raise Unavailable("XLA chose a kernel of another kind")


def cudnn_attention(target: Target) -> None:
    _require_jax(_ATTENTION_FROM)
    target.require(AMPERE)
    # An image's NVRTC is not opened here: cuDNN has to find it by itself.
    has_wheel = any(name.startswith("nvidia-cuda-nvrtc") for name in distributions())
    if target.capability and not has_wheel and not open_nvrtc([]):
        raise Unavailable("it needs NVRTC, which is not installed")
    *arrays, want = reference.attention()
    attend = partial(
        jax.nn.dot_product_attention, implementation="cudnn" if target.capability else "xla"
    )
    try:
        (got,) = on_jax.run(target, attend, *(each.astype(jnp.bfloat16) for each in arrays))
    except Exception as error:
        if target.capability in _ALWAYS_HAS_ATTENTION or not _NO_ATTENTION.search(str(error)):
            raise
        raise Unavailable(f"this cuDNN has none for capability {target.capability}") from error
    expect("the output", got.astype(np.float32), want, HALF["bfloat16"])


def pallas_kernel(target: Target) -> None:
    """Through Triton, the one backend of Pallas that serves every GPU from Ampere on."""
    _require_jax(_PALLAS_FROM)
    target.require(AMPERE)
    pallas = importlib.import_module("jax.experimental.pallas")
    if not importlib.util.find_spec("jax._src.pallas.triton"):
        raise Unavailable("this Pallas has no Triton backend")

    def kernel(left: Any, right: Any, output: Any) -> None:
        output[...] = left[...] * right[...] + jnp.sum(left[...], axis=1)[:, None]

    left, right, want = reference.rows_scaled_and_summed()
    block = pallas.BlockSpec(block_shape=(16, left.shape[1]), index_map=lambda row: (row, 0))
    call = pallas.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct(left.shape, left.dtype),
        grid=(len(left) // 16,),
        in_specs=[block, block],
        out_specs=block,
        interpret=not target.capability,
        **_choice_of_triton(),
    )
    try:
        (got,) = on_jax.run(target, call, left, right)
    except RuntimeError as error:
        if "No supported GPU devices found" not in str(error):
            raise
        raise Unavailable("this Pallas knows GPUs by name, and not this one") from error
    expect("the output", got, want, FULL)


def _choice_of_triton() -> dict[str, Any]:
    """Some releases take Mosaic GPU unless told. Those without this class take Triton."""
    name = "jax.experimental.pallas.triton"
    triton = importlib.import_module(name) if importlib.util.find_spec(name) else None
    parameters = getattr(triton, "CompilerParams", None)
    return {"compiler_params": parameters()} if parameters else {}


WORKLOADS = {
    "cuBLAS matmul": partial(cublas_matmul, lt=False),
    "cuBLASLt matmul": partial(cublas_matmul, lt=True),
    "cuDNN attention": cudnn_attention,
    "Pallas kernel": pallas_kernel,
}
