"""Copies that would be taken in place of the installed libraries and modules."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import re
from pathlib import Path
from typing import Iterator

from verify.cuda import FAMILIES, Library, family_of, libraries, wheel_libraries
from verify.installed import distributions
from verify.loader import already_loaded, file_at, mapped_files
from verify.lockfile import Lock
from verify.mounts import comes_with_the_driver
from verify.outcome import TROUBLE, Outcome, verdict

_MODULES = ("jax", "jaxlib", "numpy", "scipy", "ml_dtypes", "torch")
_ENTRY_POINTS = (
    "cudnnCreate",
    "cudnnGetVersion",
    "cublasCreate_v2",
    *filter(None, FAMILIES.values()),
)


def nothing_shadows(lock: Lock | None) -> Outcome:
    provided = wheel_libraries()
    copies = [*_preloaded(provided), *_on_the_library_path(provided), *_before_the_system(lock)]
    machines = [text for path, text in copies if path and comes_with_the_driver(path)]
    faults = [*(text for _, text in copies if text not in machines), *_on_the_module_path(lock)]
    if machines and not faults:
        return Outcome(
            TROUBLE,
            f"this machine mounts libraries of its own beside the driver: {'; '.join(machines)}. "
            "The checks would judge those and not the image; run them on a node without them",
        )
    fix = "take that entry out of the variable, or delete the copy"
    return verdict("no variable puts another copy before the installed ones", faults, fix)


def _preloaded(provided: dict[str, Library]) -> Iterator[tuple[str | None, str]]:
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
            where = f"into every process, in place of the wheels' {replaced}"
            yield path, f"{source} forces {path} {where}"
    for library in provided.values():
        # A renamed copy still answers to its soname.
        if not forced and already_loaded(library.file_name):
            named = os.environ.get("LD_PRELOAD")
            yield None, f"{source} ({named}) forces in another {library.file_name}"


def _on_the_library_path(provided: dict[str, Library]) -> Iterator[tuple[str, str]]:
    for folder in filter(None, re.split("[:;]", os.environ.get("LD_LIBRARY_PATH", ""))):
        for library in provided.values():
            copy = f"{folder}/{library.file_name}"
            if os.access(copy, os.R_OK) and os.path.realpath(copy) != library.path:
                yield copy, f"LD_LIBRARY_PATH puts {copy} before {library}"


def _before_the_system(lock: Lock | None) -> list[tuple[str, str]]:
    """A base image may put its own libraries on the path, so only the machine's count."""
    if not (lock and lock.system_libraries):
        return []
    system = {each.family: each for each in libraries(lock) if not each.owner}
    if "nccl" not in wheel_libraries():
        system["nccl"] = Library("nccl", "libnccl.so.2", None)
    return [each for each in _on_the_library_path(system) if comes_with_the_driver(each[0])]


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
