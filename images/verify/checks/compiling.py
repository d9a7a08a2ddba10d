"""XLA compiles a real program for a GPU that it knows only from a description."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO, Any, Iterator

from verify.checks.toolchain import FIX, LIBDEVICE, PTXAS, foreign
from verify.cuda import family_of, wheel_libraries
from verify.installed import distributions
from verify.loader import mapped_files
from verify.lockfile import Lock
from verify.outcome import SKIPPED, Outcome, verdict
from verify.versions import numbers

_COMPILES_WITHOUT_A_GPU_FROM = (0, 4, 38)
_LOGGED = {
    PTXAS: re.compile(r"Using (\S+/ptxas) with version"),
    LIBDEVICE: re.compile(r"Linking with libdevice from: (\S+)"),
}


def compiles_for(lock: Lock | None, gpu: str, capability: str) -> Outcome:
    jaxlib = distributions()["jaxlib"]
    os.environ.update(
        CUDA_VISIBLE_DEVICES="",  # a real GPU must not stand in for the named one
        JAX_ENABLE_COMPILATION_CACHE="false",
        # Autotuning would time kernels on the device.
        XLA_FLAGS=os.environ.get("XLA_FLAGS", "") + " --xla_gpu_autotune_level=0",
        TF_CPP_MIN_LOG_LEVEL="0",
        TF_CPP_VMODULE="subprocess_compilation=2,asm_compiler=2,cuda_asm_compiler=2,"
        "nvptx_backend=1,gpu_backend_lib=1",
    )
    # The log is kept aside to be read; if XLA aborts, the parent still needs its last words.
    with tempfile.TemporaryFile() as log:
        try:
            with _stderr_copied_to(log):
                _compile(gpu, capability)
        except Exception as error:
            old = numbers(jaxlib.version) < _COMPILES_WITHOUT_A_GPU_FROM
            if old and not re.search("ptxas|libdevice", str(error)):
                reason = str(error).strip().partition("\n")[0] or type(error).__name__
                return Outcome(SKIPPED, f"{jaxlib} compiles only with a GPU at hand ({reason})")
            fix = f"lock versions that support this GPU (`jaxbake plan` offers them), or {FIX}"
            return verdict("", [f"XLA cannot compile for {gpu}: {str(error)[:1500]}"], fix)
        log.seek(0)
        text = log.read().decode(errors="replace")
    used = {
        (tool, Path(path).resolve())
        for tool, line in _LOGGED.items()
        for path in line.findall(text)
    }
    faults = [fault for each in sorted(used) for fault in foreign(*each, "as it logs", lock)]
    names = [str(path) for _, path in sorted(used)]
    if PTXAS not in dict(used):  # the newest XLA prefers the same compiler as a library
        provider = wheel_libraries().get("nvJitLink")
        for path in (path for path in mapped_files() if family_of(path) == "nvJitLink"):
            names.insert(0, path)
            if provider and path != provider.path:
                faults.append(f"XLA takes {path} in place of {provider}")
    seen = f" with {' and '.join(names)}" if names else ""
    return verdict(f"XLA compiled for {gpu} (compute capability {capability}){seen}", faults, FIX)


@contextlib.contextmanager
def _stderr_copied_to(log: IO[bytes]) -> Iterator[None]:
    tee = "import os\nwhile data := os.read(0, 65536): os.write(1, data); os.write(2, data)"
    original = os.dup(2)
    with subprocess.Popen(
        [sys.executable, "-ISc", tee], stdin=subprocess.PIPE, stdout=log
    ) as copier:
        assert copier.stdin
        os.dup2(copier.stdin.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)


def _compile(gpu: str, capability: str) -> None:
    import jax
    import jax.numpy as jnp
    from jax.experimental import topologies

    def program(images: Any, matrix: Any) -> Any:
        features = jax.lax.conv(images, images, (1, 1), "SAME")
        return jnp.sin(matrix @ matrix).sum() + jnp.tanh(features).sum()  # sin is in libdevice

    topology = topologies.get_topology_desc(
        gpu, "cuda", target_config=_description(capability), topology="1x1x1"
    )
    mesh = jax.sharding.Mesh(topology.devices, ("gpu",))
    there = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
    shapes = ((8, 8, 5, 5), (256, 256))
    arguments = [jax.ShapeDtypeStruct(shape, jnp.float32, sharding=there) for shape in shapes]
    jax.jit(program).lower(*arguments).compile()


def _description(capability: str) -> str:
    """XLA's GpuTargetConfigProto. Only the capability matters; the sizes fit any CUDA GPU."""
    major, minor = (*numbers(capability), 0)[:2]
    device = {
        "threads_per_warp": 32,
        "threads_per_block_limit": 1024,
        "threads_per_core_limit": 1024,
        "block_dim_limit_x": 2**31 - 1,
        "block_dim_limit_y": 2**16 - 1,
        "block_dim_limit_z": 2**16 - 1,
        "registers_per_core_limit": 2**16,
        "registers_per_block_limit": 2**16,
        "shared_memory_per_block": 48 << 10,
        "shared_memory_per_block_optin": (96 if major >= 8 else 48) << 10,
        "shared_memory_per_core": (100 if major >= 8 else 64) << 10,
        "core_count": 64,
        "fpus_per_core": 64,
        "clock_rate_ghz": 1,
        "l2_cache_size": 4 << 20,
        "device_memory_size": 16 << 30,
        "memory_bandwidth": 500 << 30,
    }
    fields = " ".join(f"{name}: {value}" for name, value in device.items())
    return (
        f"gpu_device_info {{ {fields} "
        f"cuda_compute_capability {{ major: {major} minor: {minor} }} }} "
        'platform_name: "CUDA" dnn_version_info { major: 9 minor: 8 } '
        f'device_description_str: "sm_{major}{minor}"'
    )
