"""Copies that would be taken in place of the installed libraries and modules."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import re
from pathlib import Path
from typing import Iterator

from verify.cuda import FAMILIES, Library, family_of, wheel_libraries
from verify.installed import distributions
from verify.loader import already_loaded, file_at, mapped_files
from verify.lockfile import Lock
from verify.outcome import Outcome, verdict

_MODULES = ("jax", "jaxlib", "numpy", "scipy", "ml_dtypes", "torch")
_ENTRY_POINTS = (
    "cudnnCreate",
    "cudnnGetVersion",
    "cublasCreate_v2",
    *filter(None, FAMILIES.values()),
)


def nothing_shadows(lock: Lock | None) -> Outcome:
    provided = wheel_libraries()
    faults = [*_preloaded(provided), *_on_the_library_path(provided), *_on_the_module_path(lock)]
    fix = "take that entry out of the variable, or delete the copy"
    return verdict("no variable puts another copy before the installed ones", faults, fix)


def _preloaded(provided: dict[str, Library]) -> Iterator[str]:
    """This process has loaded nothing of CUDA, so whatever it holds was forced into it."""
    forced = {path: Path(path).name for path in mapped_files() if family_of(path) in provided}
    process = ctypes.CDLL(None)
    for name in _ENTRY_POINTS:
        if hasattr(process, name):
            address = ctypes.cast(getattr(process, name), ctypes.c_void_p).value
            forced.setdefault(file_at(address or 0) or "a library", name)
    source = "LD_PRELOAD" if os.environ.get("LD_PRELOAD") else "/etc/ld.so.preload"
    own = {library.path for library in provided.values()}
    for path, replaced in sorted(forced.items()):
        if provided and path not in own:
            yield f"{source} forces {path} into every process, in place of the wheels' {replaced}"
    for library in provided.values():
        # A renamed copy still answers to its soname.
        if not forced and already_loaded(library.file_name):
            yield f"{source} ({os.environ.get('LD_PRELOAD')}) forces in another {library.file_name}"


def _on_the_library_path(provided: dict[str, Library]) -> Iterator[str]:
    for folder in filter(None, re.split("[:;]", os.environ.get("LD_LIBRARY_PATH", ""))):
        for library in provided.values():
            copy = f"{folder}/{library.file_name}"
            if os.access(copy, os.R_OK) and os.path.realpath(copy) != library.path:
                yield f"LD_LIBRARY_PATH puts {copy} before {library}"


def _on_the_module_path(lock: Lock | None) -> Iterator[str]:
    for module in _MODULES if lock else ():  # outside an image, editable installs are common
        owner = distributions().get(module.replace("_", "-"))
        spec = importlib.util.find_spec(module)
        if (
            owner
            and spec
            and spec.origin
            and owner.folder not in Path(spec.origin).resolve().parents
        ):
            source = "PYTHONPATH" if os.environ.get("PYTHONPATH") else "a .pth file"
            yield f"{source} puts {spec.origin} before {owner}"
