"""CUDA's libraries load, are the locked ones, and are mapped once."""

from __future__ import annotations

import contextlib
import ctypes
import re
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Iterator

from verify import nvrtc
from verify.checks.packages import REINSTALL
from verify.checks.plugin import start_jax
from verify.cuda import (
    ESSENTIAL,
    Library,
    family_of,
    files_of,
    libraries,
    reported_version,
    wheel_libraries,
)
from verify.emulation import allowed
from verify.frameworks import import_framework
from verify.installed import distributions
from verify.loader import already_loaded, error_after_opening, mapped_files, open_as, path_of
from verify.lockfile import Lock
from verify.outcome import PASSED, SKIPPED, Fault, Outcome, announce, verdict
from verify.process import Job, Launcher
from verify.versions import dotted, numbers

_DRIVER_LIBRARIES = ("libcuda.so.1", "libnvidia-ml.so.1")
_SECONDS_TO_LOAD = allowed(120)


def load_and_report(lock: Lock | None) -> Outcome:
    """ctypes binds every symbol at once, so a missing one shows here and not at its first call."""
    expected = libraries(lock)
    if not expected:
        return Outcome(SKIPPED, "no package here is built for CUDA")
    faults, warnings, versions = [], [], []
    for library in expected:
        if lock and not lock.system_libraries and not library.owner:
            faults.append(f"no installed wheel provides {library.path}")
            continue
        announce(f"loading {library}")
        try:
            handle = ctypes.CDLL(library.path)
            for part in files_of(library):
                ctypes.CDLL(str(part))
        except OSError as error:
            if str(error).startswith(_DRIVER_LIBRARIES):
                warnings.append(f"{library.file_name} was not loaded: it needs the driver")
            else:
                faults.append(_explained(library, error))
            continue
        if not faults:  # cuDNN aborts when asked for its version with a part missing
            reported = reported_version(library, handle)
            faults.extend(_version_faults(library, reported, lock))
            versions += [f"{library.family} {dotted(reported)}"] if reported else []
    system = not all(library.owner for library in expected)
    fix = "use a base image that has these libraries, or NVIDIA's wheels" if system else REINSTALL
    return verdict(f"{len(expected)} libraries load: {', '.join(versions)}", faults, fix, warnings)


def _explained(library: Library, error: OSError) -> str:
    text = f"{library} does not load: {error}"
    if "nvJitLink" in str(error) and library.family != "nvJitLink":
        text += " (nvidia-nvjitlink must be at least as new as the CUDA release of this library)"
    return text


def _version_faults(
    library: Library, reported: tuple[int, ...] | None, lock: Lock | None
) -> Iterator[str]:
    if library.owner and library.owner.name != "torch":
        source = str(library.owner)
        # Only these two number their patches as their wheels do.
        wanted = numbers(library.owner.version)[: 3 if library.family in ("cudnn", "nccl") else 2]
    elif lock and not library.owner and library.family in ("cudart", "cudnn"):
        source = "the lock"
        wanted = numbers(lock.cuda if library.family == "cudart" else lock.cudnn)[:2]
        if library.family == "cudnn" and reported and reported[0] == wanted[0]:
            wanted = max(wanted, reported[:2])  # the lock names the oldest that would do
    else:
        return
    if reported and reported[: len(wanted)] != wanted:
        yield f"{library.path} reports {dotted(reported)}, but {source} says {dotted(wanted)}"


def mapped_once(lock: Lock | None, order: list[str]) -> Outcome:
    expected = {library.family: library for library in libraries(lock)}
    faults: list[str] = []
    for framework in order:
        if framework == "torch":
            _start_torch()
        else:
            callers = start_jax()
    announce("opening CUDA's libraries by name")
    if "jax" in order:
        faults.extend(_open_as_jax_would(callers, expected))
        _start_as_an_old_cudnn_would(expected)
    _open_the_parts_of_cudnn(expected)
    warnings = list(_try_nvrtc(callers, expected)) if order == ["jax"] else []
    faults += mapped_copies(lock)
    fix = (
        "remove the other copy, or what leads to it (LD_LIBRARY_PATH, LD_PRELOAD, ld.so.conf, "
        "a package that bundles its own)"
    )
    proved = (
        f"importing {', then '.join(order)} maps {len(_mapped())} libraries, each from its provider"
    )
    return verdict(proved, faults, fix, warnings)


def mapped_copies(lock: Lock | None) -> Iterator[str]:
    """What this process has mapped twice, or not from its provider."""
    expected = {library.family: library for library in libraries(lock)}
    for family, paths in _mapped().items():
        provider = expected.get(family)
        if len(paths) > 1:
            yield f"lib{family} is mapped {len(paths)} times: {' and '.join(paths)}"
        elif provider and provider.owner and not _is_or_equals(paths[0], provider):
            yield f"{paths[0]} is mapped in place of {provider}"


def _is_or_equals(path: str, provider: Library) -> bool:
    return (
        path == provider.path
        or _is_the_toolkits_builtins(path, provider)
        or _is_torchs_twin(path, provider)
    )


def _is_the_toolkits_builtins(path: str, provider: Library) -> bool:
    """NVRTC 13.0 does not look beside itself. A toolkit's copy of the same release serves it."""
    release = provider.owner.version if provider.owner else None
    return Path(path).name == f"libnvrtc-builtins.so.{release}"


def _is_torchs_twin(path: str, provider: Library) -> bool:
    """Before 2.2, the torch of PyTorch's own index has cuBLAS and cuDNN inside, and maps those."""
    torch, copy = distributions().get("torch"), Path(path)
    if not torch or copy.name != provider.file_name or torch.folder / "torch/lib" != copy.parent:
        return False
    # A part of cuDNN tells no version, but the library beside it does.
    teller = copy.with_name(re.sub(r"cudnn_\w+", "cudnn", copy.name))
    return _has_the_wheels_version(str(teller))


@lru_cache(maxsize=None)
def _has_the_wheels_version(path: str) -> bool:
    # In this process the copy could answer through a part of the other.
    job = Job("checks.libraries:reports_as_its_wheel", {"path": path})
    return Launcher(None, _SECONDS_TO_LOAD).run(job).status == PASSED


def reports_as_its_wheel(lock: Lock | None, path: str) -> Outcome:
    copy = replace(wheel_libraries()[family_of(path) or ""], path=path)
    reported = reported_version(copy, ctypes.CDLL(path))
    return verdict("", _version_faults(copy, reported, lock), REINSTALL)


def _mapped() -> dict[str, list[str]]:
    copies = defaultdict(list)
    for path in sorted(mapped_files()):
        if family := family_of(path):
            copies[family].append(path)
    return copies


def _start_torch() -> None:
    torch = import_framework("torch")

    # torch opens this one, and with it cuSOLVER, at the first call into torch.linalg.
    linalg = Path(torch.__file__).parent / "lib/libtorch_cuda_linalg.so"
    if linalg.exists():
        try:
            ctypes.CDLL(str(linalg))
        except OSError as error:
            if not str(error).startswith(_DRIVER_LIBRARIES):
                raise Fault(f"{linalg} does not load: {error}\nFix: {REINSTALL}") from error


def _open_as_jax_would(callers: list[str], expected: dict[str, Library]) -> Iterator[str]:
    """XLA opens most libraries by name at their first use, which would need a GPU."""
    for family in (*ESSENTIAL, "nccl", "cupti"):
        try:
            if family in expected:
                open_as(callers, expected[family].file_name)
        except OSError as error:
            if family in ESSENTIAL:
                yield f"JAX cannot open {expected[family]}: {error}"


def _start_as_an_old_cudnn_would(expected: dict[str, Library]) -> None:
    """Before 8.8 it aborts if loading a part leaves any error behind. torch avoids that."""
    cudnn = expected.get("cudnn")
    handle = cudnn and already_loaded(cudnn.file_name)
    if not (cudnn and handle) or (reported_version(cudnn, handle) or (9,)) >= (8, 8):
        return
    part = "libcudnn_cnn_infer.so.8"
    if (error := error_after_opening([cudnn.file_name], part)).startswith("libnvrtc.so"):
        raise Fault(
            f"cuDNN before 8.8 would abort at JAX's first convolution: {part} leaves `{error}`.\n"
            "Fix: take cuDNN 8.8 or later, or link libnvrtc.so to NVRTC beside cuDNN and cuBLAS. "
            "With `libraries: wheels`, `jaxbake lock --upgrade` and a new build do that"
        )


def _try_nvrtc(callers: list[str], expected: dict[str, Library]) -> Iterator[str]:
    """`libraries` loads NVRTC's builtins by their path. Here NVRTC has to find them itself."""
    announce("compiling an empty kernel with NVRTC")
    cudnn = [each.file_name for family, each in expected.items() if family.startswith("cudnn")]
    handle = nvrtc.open_nvrtc([*cudnn, *callers])
    if not handle or not (complaint := nvrtc.refusal(handle)):
        return
    problem = f"{expected.get('nvrtc') or path_of(handle)} cannot compile under JAX: {complaint}"
    if "libcudnn.so.8" in cudnn:
        yield problem  # a JAX for cuDNN 8 asks it for nothing that needs NVRTC
    else:
        raise Fault(
            f"{problem}\ncuDNN's attention needs it.\nFix: take a release of nvidia-cuda-nvrtc "
            "that finds its builtins; `jaxbake lock --upgrade` and a new build do that"
        )


def _open_the_parts_of_cudnn(expected: dict[str, Library]) -> None:
    if "cudnn" in expected and already_loaded(expected["cudnn"].file_name):
        for family, part in expected.items():
            if family.startswith("cudnn_"):
                with contextlib.suppress(OSError):  # `libraries` has judged whether they load
                    open_as([expected["cudnn"].file_name], part.file_name)
