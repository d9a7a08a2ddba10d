"""The ptxas and libdevice that XLA will use are the locked ones, and know the named GPUs."""

from __future__ import annotations

import importlib
import os
import re
import shutil
from pathlib import Path
from typing import Iterator

from verify import ptxas
from verify.installed import CUDA_WHEEL, distributions
from verify.lockfile import Lock
from verify.outcome import Outcome, verdict
from verify.versions import numbers

PTXAS = "bin/ptxas"
LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"
FIX = (
    "reinstall nvidia-cuda-nvcc (and nvidia-nvvm on CUDA 13), and remove what leads XLA elsewhere: "
    "CUDA_ROOT, or another ptxas on PATH"
)
_PATH_CAME_FIRST_BEFORE = (0, 4, 26)
_ASKS_FOR_SM_90A_FROM = (0, 4, 24)
_BITCODE_MAGICS = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")


def is_the_locked_one(lock: Lock | None, gpus: dict[str, str]) -> Outcome:
    """Follows XLA's search. Where XLA can compile here, `compile` also sees what it took."""
    faults: list[str] = []
    used = {}
    for tool in (PTXAS, LIBDEVICE):
        found = next(((path, why) for path, why in _candidates(tool) if path.is_file()), None)
        if found:
            used[tool] = found[0]
            faults.extend(foreign(tool, *found, lock))
        else:
            faults.append(
                f"XLA finds no {Path(tool).name}; it should be {_provided(tool) or 'installed'}"
            )
    if LIBDEVICE in used and not used[LIBDEVICE].read_bytes().startswith(_BITCODE_MAGICS):
        faults.append(f"{used[LIBDEVICE]} is not LLVM bitcode")
    if faults:
        return verdict("", faults, FIX)
    version = ptxas.version(used[PTXAS])
    if not version:
        return verdict("", [f"{used[PTXAS]} does not run"], FIX)
    faults = [
        f"ptxas {version} ({used[PTXAS]}) cannot assemble {_asked_for(capability)} for {gpu}: "
        f"{complaint}"
        for gpu, capability in gpus.items()
        if (complaint := ptxas.refusal(used[PTXAS], _asked_for(capability)))
    ]
    fix = "lock a CUDA release that supports this GPU; `jaxbake plan` offers one"
    return verdict(
        f"XLA finds ptxas {version} at {used[PTXAS]}, and {used[LIBDEVICE]}", faults, fix
    )


def _asked_for(capability: str) -> str:
    target = ptxas.architecture(capability)
    plain = numbers(distributions()["jaxlib"].version) < _ASKS_FOR_SM_90A_FROM
    return target.rstrip("a") if plain else target


def foreign(tool: str, path: Path, why: str, lock: Lock | None) -> Iterator[str]:
    provided = _provided(tool)
    if not provided:
        if lock and not lock.system_libraries:
            yield f"no wheel provides {Path(tool).name}, so XLA takes {path} ({why})"
    elif path.resolve() != provided.resolve():
        yield f"XLA takes {path} ({why}) in place of {provided}"


def _provided(tool: str) -> Path | None:
    wheels = (each for name, each in sorted(distributions().items()) if CUDA_WHEEL.fullmatch(name))
    paths = (file.path for each in wheels for file in each.files if file.path.endswith("/" + tool))
    return next(map(Path, paths), None)


def _candidates(tool: str) -> Iterator[tuple[Path, str]]:
    on_path = shutil.which("ptxas") if tool == PTXAS else None
    from_path = [(Path(on_path), "it is on PATH")] if on_path else []
    if numbers(distributions()["jaxlib"].version) < _PATH_CAME_FIRST_BEFORE:
        yield from from_path
    yield from ((Path(folder, tool), why) for folder, why in _preferred_folder())
    yield from from_path
    for folder in ("/usr/local/cuda", "/opt/cuda"):
        yield Path(folder, tool), "XLA's last resort"


def _preferred_folder() -> Iterator[tuple[str, str]]:
    try:
        chosen = getattr(importlib.import_module("jax._src.lib"), "cuda_path", None)
    except ModuleNotFoundError:
        chosen = getattr(importlib.import_module("jax.lib"), "cuda_path", None)
    flags = re.findall(r"--xla_gpu_cuda_data_dir=['\"]?([^\s'\"]+)", os.getenv("XLA_FLAGS", ""))
    if chosen:  # JAX overrides the flag with it
        yield chosen, "CUDA_ROOT names it" if chosen == os.getenv("CUDA_ROOT") else "JAX chose it"
    elif flags:
        yield flags[-1], "XLA_FLAGS names it"
