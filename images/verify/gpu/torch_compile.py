"""`torch.compile` on a GPU, where Triton has what it needs of the image and the machine."""

from __future__ import annotations

import importlib
import importlib.util
import os
import shutil
import sysconfig
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from verify import ptxas
from verify.fatbin import sm_number
from verify.frameworks import import_framework
from verify.gpu.work import judged
from verify.lockfile import Lock
from verify.outcome import SKIPPED, Outcome
from verify.versions import numbers
from verify.workloads.suite import run_each
from verify.workloads.target import Target

# Where Triton keeps its search for the driver: from 3.0, from 2.1, and in 2.0.
_DRIVER_MODULES = ("triton.backends.nvidia.driver", "triton.common.build", "triton.compiler")


def computes(lock: Lock | None, gpu: str, capability: str, driver_cuda: str) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            HOME=folder,
            # A cached kernel would prove nothing of the compilers.
            TORCHINDUCTOR_CACHE_DIR=folder,
            TRITON_CACHE_DIR=folder,
            TORCHINDUCTOR_COMPILE_THREADS="1",  # or it starts a worker for each core of the node
        )
        os.environ.setdefault("LOGNAME", "jaxbake")  # older torch asks, and the UID may have none
        import_framework("torch")
        if lacking := _lack_of_tools(folder) or _lack_of_support(capability, driver_cuda):
            return Outcome(SKIPPED, f"torch.compile cannot be tried: {lacking}")
        on_torch = importlib.import_module("verify.workloads.on_torch")
        target = Target(on_torch.find_devices("gpu")[0], capability)
        tally = run_each({"torch.compile": partial(on_torch.compiled, target)})
    return judged(f"on {gpu}", tally)


def _lack_of_tools(folder: str) -> str | None:
    if not importlib.util.find_spec("triton"):
        return "Triton is not installed"
    importlib.import_module("triton")  # an image then names its own compiler in CC
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        return (
            "there is no C compiler, so it and Triton fail here at their first use. "
            "`jaxbake lock --mend` and a new build add one"
        )
    if not Path(sysconfig.get_config_var("INCLUDEPY"), "Python.h").exists():
        return "Triton needs Python's headers, which are not installed"
    if os.statvfs(folder).f_flag & os.ST_NOEXEC:
        return f"Triton loads what it builds, and {tempfile.gettempdir()} is mounted noexec"
    return None


def _lack_of_support(capability: str, driver_cuda: str) -> str | None:
    triton = importlib.import_module("triton")
    name = f"Triton {triton.__version__}"
    oldest = 8 if numbers(triton.__version__) >= (3,) else 7
    if numbers(capability) < (oldest,):
        return f"{name} needs compute capability {oldest}.0"
    if own := _own_ptxas(Path(triton.__file__ or "").parent, capability):
        target, release = ptxas.architecture(capability), ptxas.version(own) or ""
        if ptxas.refusal(own, target):
            return f"the ptxas of {name} does not know {target}"
        if numbers(release)[:1] > numbers(driver_cuda)[:1]:
            return f"{name} assembles with CUDA {release}, and the driver knows {driver_cuda}"
    if not _can_link_to_the_driver():
        return f"{name} finds no libcuda.so to link to, as this machine hands the driver over"
    return None


def _own_ptxas(folder: Path, capability: str) -> Path | None:
    """Triton brings its own, whatever CUDA torch is built for."""
    own = list(folder.glob("**/bin/ptxas*"))
    if len(own) < 2:
        return next(iter(own), None)
    # Which GPUs get the second one varies with the release.
    compiler = importlib.import_module("triton.backends.nvidia.compiler")
    if not hasattr(compiler, "get_ptxas"):
        return None
    chosen = compiler.get_ptxas(sm_number(capability))
    return Path(chosen[0] if isinstance(chosen, tuple) else chosen.path)


def _can_link_to_the_driver() -> bool:
    module = next(filter(None, map(_with_driver_search, _DRIVER_MODULES)), None)
    if not module:
        return True  # a later Triton: let it try
    try:
        folders = module.libcuda_dirs()
    except AssertionError:
        return False
    by_soname = "cuda" not in getattr(module, "libraries", ["cuda"])
    return by_soname or any(Path(folder, "libcuda.so").exists() for folder in folders)


def _with_driver_search(name: str) -> Any:
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError:
        return None
    return module if hasattr(module, "libcuda_dirs") else None
