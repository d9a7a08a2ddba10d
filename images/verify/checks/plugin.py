"""JAX's CUDA support is there, in step with jaxlib, and accepts the libraries."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import re
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, Iterator

from verify.frameworks import import_framework
from verify.installed import JAX_PLUGIN, RecordedFile, distributions, jax_cuda_major
from verify.loader import mapped_files
from verify.lockfile import Lock
from verify.outcome import Fault, Outcome, announce, verdict
from verify.versions import dotted, numbers

_XLA_PLUGIN = "/xla_cuda_plugin.so"
_CHECKS_VERSIONS_FROM = (0, 6, 1)
# From when each is meant for use: Mosaic GPU lay in JAX for a while before it was public.
_PALLAS_BACKENDS = {"triton": (0, 4, 26), "mosaic_gpu": (0, 4, 35)}
_LOWERING = "pallas_call_registration"
_KERNELS = re.compile(
    r"/(jax_cuda\d+_plugin|jaxlib/cuda)/_(blas|linalg|math|prng|rnn|solver|sparse|versions)\.[^/]*so$"
    r"|/jaxlib/(cuda/)?_?cu(blas|solver|sparse|da_linalg|da_lu_pivot|da_prng)(_kernels)?\.so$"
)


def is_usable(lock: Lock | None) -> Outcome:
    installed = distributions()
    major = jax_cuda_major()
    if "jax" not in installed or "jaxlib" not in installed or not major:
        wanted = numbers(lock.cuda)[0] if lock else 12
        raise Fault(
            f"jax, jaxlib or jax-cuda{wanted}-plugin is missing, so nothing can run on a GPU.\n"
            f"Fix: install `jax[cuda{wanted}]`"
        )
    jaxlib = installed["jaxlib"]
    faults = list(_out_of_step(major))
    if not faults:
        start_jax()
        announce("asking JAX's plugin about the libraries")
        faults = [*_refusal(major), *_kernels_passed_over(), *_cudnn_too_old(major)]
    if not faults:
        _import_pallas()
    fix = f"install the plugin and pjrt packages of {jaxlib}, and the libraries that they ask for"
    if "+cuda" in jaxlib.version:
        fix = f"install {jaxlib} from JAX's release page, and the libraries that it is built for"
    return verdict(f"the CUDA {major} support of {jaxlib} loads with its kernels", faults, fix)


def _out_of_step(major: int) -> Iterator[str]:
    jaxlib = distributions()["jaxlib"]
    is_built_in = "+cuda" in jaxlib.version
    if is_built_in and not any(_KERNELS.search(file.path) for file in jaxlib.files):
        yield f"{jaxlib} holds no CUDA kernels: despite its name it is a build for the CPU"
    for part in () if is_built_in else ("plugin", "pjrt"):
        name = f"jax-cuda{major}-{part}"
        if name not in distributions():
            yield f"{name} is missing"
        elif numbers(distributions()[name].version)[:3] != numbers(jaxlib.version)[:3]:
            yield f"{distributions()[name]} is out of step with {jaxlib}"


def native_files() -> list[RecordedFile]:
    """Those of jaxlib and its CUDA plugin."""
    return [
        file
        for name, each in distributions().items()
        if name == "jaxlib" or JAX_PLUGIN.fullmatch(name)
        for file in each.files
        if file.native
    ]


def start_jax() -> list[str]:
    """Go as far towards a GPU as JAX can without one. Returns its loaded files, XLA's first."""
    import_framework("jax").devices("cpu")
    paths = [file.path for file in native_files()]
    for path in paths:
        # JAX passes over a module that does not load, and fails at the first call into it.
        if _KERNELS.search(path) or path.endswith(_XLA_PLUGIN):
            announce(f"loading {path}")
            try:
                ctypes.CDLL(path)
            except OSError as error:
                if not str(error).startswith("libcuda.so.1"):
                    raise Fault(f"{path} does not load: {error}\nFix: reinstall it") from error
    loaded = mapped_files().intersection(str(Path(path).resolve()) for path in paths)
    return sorted(loaded, key=lambda path: (not path.endswith(_XLA_PLUGIN), "/xla_" not in path))


def _refusal(major: int) -> Iterator[str]:
    if f"jax-cuda{major}-pjrt" not in distributions():
        return  # CUDA is built into this jaxlib
    backends = getattr(importlib.import_module("jax._src.xla_bridge"), "_backend_factories", None)
    try:
        plugin = importlib.import_module(f"jax_plugins.xla_cuda{major}")
        if backends is not None and "cuda" not in backends:
            plugin.initialize()  # JAX only logged why this failed
        checks = numbers(distributions()["jaxlib"].version) >= _CHECKS_VERSIONS_FROM
        if checks and hasattr(plugin, "_check_cuda_versions"):
            _run_its_own_check(plugin)
    except Exception as error:
        cause = f" ({error.__cause__})" if error.__cause__ else ""
        yield f"jax-cuda{major}-plugin refuses to start: {error}{cause}"
    else:
        if backends is not None and "cuda" not in backends:
            yield f"jax-cuda{major}-pjrt registers no CUDA backend"


def _kernels_passed_over() -> Iterator[str]:
    for module, attribute in (("gpu_solver", "_cusolver"), ("gpu_sparse", "_cusparse")):
        if getattr(sys.modules.get(f"jaxlib.{module}"), attribute, "not in this jaxlib") is None:
            yield f"jaxlib.{module} could not import its CUDA kernels, and hides the error"


def _import_pallas() -> None:
    """Pallas hides why a backend does not import, and tells the user to install jaxlib."""
    jax = distributions()["jax"]
    for backend, oldest in _PALLAS_BACKENDS.items():
        there = (jax.folder / "jax/_src/pallas" / backend / f"{_LOWERING}.py").exists()
        if not there or numbers(jax.version) < oldest:
            continue
        announce(f"importing Pallas's {backend} backend")
        try:
            importlib.import_module("jax.experimental.pallas")
            importlib.import_module(f"jax._src.pallas.{backend}.{_LOWERING}")
        except ImportError as error:
            missing = (error.name or "").partition(".")[0]
            fix = "reinstall jax, jaxlib and the plugin in their locked versions"
            if isinstance(error, ModuleNotFoundError) and not missing.startswith("jax"):
                package = "absl-py" if missing == "absl" else f"the package that has `{missing}`"
                fix = f"install {package}, which {jax} needs without saying so"
            raise Fault(
                f"the {backend} backend of Pallas does not import: {error}\nFix: {fix}"
            ) from error


def _run_its_own_check(plugin: Any) -> None:
    """The plugin's check of the libraries, less the two questions that need a driver."""
    real = plugin.cuda_versions
    if real is None:
        raise ImportError("its kernel modules cannot be imported")
    answers = {"cuda_device_count": lambda: 0, "cupti_get_version": real.cupti_build_version}
    plugin.cuda_versions = SimpleNamespace(**{**vars(real), **answers})
    plugin._check_cuda_versions(raise_on_first_error=True)


def _cudnn_too_old(major: int) -> Iterator[str]:
    """XLA's own rule, which it applies only at the first convolution."""
    versions = _versions_module(major)
    if not versions:
        return
    built = _cudnn_release(versions.cudnn_build_version())
    needed = f"this JAX needs nvidia-cudnn {dotted(built)} or a later {built[0]}.x"
    try:
        loaded = _cudnn_release(versions.cudnn_get_version())
    except RuntimeError:
        yield f"{needed}, and finds no libcudnn.so.{built[0]}"
        return
    if loaded[0] != built[0] or loaded < built:
        yield f"{needed}, and finds {dotted(loaded)}"


def _versions_module(major: int) -> ModuleType | None:
    for package in (f"jax_cuda{major}_plugin", "jaxlib.cuda"):
        with contextlib.suppress(ImportError):
            return importlib.import_module(f"{package}._versions")
    return None


def _cudnn_release(code: int) -> tuple[int, int]:
    unit = 10000 if code >= 90000 else 1000
    return code // unit, code % unit // 100
