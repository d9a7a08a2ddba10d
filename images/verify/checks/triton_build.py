"""Triton's own build function compiles a module, and its cache and Inductor's can be written."""

from __future__ import annotations

import importlib
import inspect
import subprocess
import tempfile
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

from verify.checks.nvcc import loadable
from verify.frameworks import import_framework
from verify.installed import distributions
from verify.lockfile import Lock
from verify.outcome import PASSED, SKIPPED, Fault, Outcome, announce

_NAME = "jaxbake_triton"
# The headers are those of Triton's own module for the driver.
_SOURCE = f"""
#include "cuda.h"
#include <dlfcn.h>
#include <Python.h>

static struct PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "{_NAME}", NULL, -1, NULL}};

PyMODINIT_FUNC PyInit_{_NAME}(void) {{
    PyObject* module = PyModule_Create(&definition);
    if (module) PyModule_AddIntConstant(module, "pointer_size", sizeof(CUdeviceptr));
    return module;
}}
"""
_BUILDERS = ("runtime/build.py", "common/build.py")  # from Triton 3.0 on, and from 2.1
_INDUCTOR_CACHES = ("runtime/runtime_utils.py", "utils.py", "codecache.py")  # newest first


def compiles_a_module(lock: Lock) -> Outcome:
    if not {"triton", "pytorch-triton"} & set(distributions()):
        return Outcome(SKIPPED, "Triton is not installed")
    import_framework("torch")
    builder = _module_with("triton", _BUILDERS, "_build")
    if builder is None:
        return Outcome(SKIPPED, "this Triton's build function is not known")
    announce("building a module with Triton")
    try:
        with tempfile.TemporaryDirectory() as folder:
            size = _import(loadable(_build(builder, Path(folder)))).pointer_size
    except (RuntimeError, OSError, ImportError, subprocess.CalledProcessError) as error:
        cause = f"Triton cannot build a module, so torch.compile fails on a GPU: {error}"
        if not lock.has_c_compiler:
            fix = f"`jaxbake lock --mend --id {lock.id}` adds one"
            if lock.torch_mode not in ("shared", "separate"):  # a child image has added torch
                fix = "install gcc and libc6-dev with apt"
            return Outcome(SKIPPED, f"the lock holds no C compiler; {fix}", [cause])
        raise Fault(f"{cause}\nFix: unset CC, or rebuild the image") from error
    if size != 8:
        raise Fault(f"Triton's compiler gives pointers {size} bytes.\nFix: unset CC")
    _write_caches()
    return Outcome(PASSED, "Triton builds and imports a C module, and the caches can be written")


def _module_with(package: str, files: tuple[str, ...], function: str) -> Any:
    """The first of the package's files that has the function."""
    spec = find_spec(package)
    folder = Path(spec.origin).parent if spec and spec.origin else None
    for file in files:
        if folder and (folder / file).exists():
            module = importlib.import_module(f"{package}.{file[:-3].replace('/', '.')}")
            if hasattr(module, function):
                return module
    return None


def _build(builder: Any, folder: Path) -> Path:
    source = folder / "main.c"
    source.write_text(_SOURCE)
    (folder / "libcuda.so").write_text("INPUT(-lc)\n")  # a linker script, in the driver's place
    builder.libcuda_dirs = lambda: [str(folder)]  # where Triton 2 asks for it
    headers = Path(builder.__file__).parents[1] / "backends/nvidia/include"
    known = {
        "library_dirs": [str(folder)],
        "include_dirs": [str(headers)],
        "libraries": ["cuda"],
        "ccflags": [],
    }
    taken = inspect.signature(builder._build).parameters
    arguments = {name: value for name, value in known.items() if name in taken}
    return Path(builder._build(_NAME, str(source), str(folder), **arguments))


def _import(path: str) -> Any:
    return module_from_spec(ModuleSpec(_NAME, ExtensionFileLoader(_NAME, path), origin=path))


def _write_caches() -> None:
    announce("writing to the caches of Triton and Inductor")
    try:
        cache = importlib.import_module("triton.runtime.cache").get_cache_manager("00" * 32)
        Path(cache.put(b"", _NAME)).unlink()
        inductor = _module_with("torch._inductor", _INDUCTOR_CACHES, "cache_dir")
        if inductor:
            tempfile.TemporaryFile(dir=inductor.cache_dir()).close()
    except (OSError, KeyError) as error:
        raise Fault(
            f"torch.compile has no cache folder: {type(error).__name__}: {error}\n"
            "Fix: unset TRITON_CACHE_DIR and TORCHINDUCTOR_CACHE_DIR, or name folders in /tmp"
        ) from error
