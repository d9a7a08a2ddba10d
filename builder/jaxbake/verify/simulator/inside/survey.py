"""Prints, as JSON, the libraries that JAX would load: their versions and what they export.

Its arguments are architectures, such as 90: it also tells which of the libraries' code runs there.
"""

from __future__ import annotations

import ctypes
import importlib.util
import json
import mmap
import os
import re
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterator

# Family -> the wheel's name without its suffix.
_WHEELS = {
    "cudart": "nvidia-cuda-runtime",
    "cublasLt": "nvidia-cublas",
    "cublas": "nvidia-cublas",
    "cudnn": "nvidia-cudnn",
    "nccl": "nvidia-nccl",
    "cupti": "nvidia-cuda-cupti",
}
_CUPTI_NEEDS_A_DRIVER_FROM = 13  # even to tell its version, which JAX asks for as it starts
_VARIABLES = ("LD_PRELOAD", "JAX_PLATFORMS", "JAX_PLATFORM_NAME", "CUDA_VISIBLE_DEVICES")
_ELF_HEADER = struct.Struct("<40xQ10xHH")  # section table: offset, stride, count
_SECTION = struct.Struct("<4xI16xQQI")  # type, offset, size, link
_SYMBOL = struct.Struct("<IBxH16x")  # name, binding and type, section
_DYNAMIC_SYMBOLS, _UNDEFINED, _ABSOLUTE, _LOCAL = 11, 0, 0xFFF1, 0
_OF_THE_LINKER = ("_init", "_fini", "_end", "_edata", "__bss_start")


def survey() -> dict[str, Any]:
    packages = installed_packages() if importlib.util.find_spec("jax") else {}
    plugins = (re.fullmatch(r"jax-cuda(\d+)-pjrt", name) for name in packages)
    major = max((int(match[1]) for match in plugins if match), default=None)
    found = {family: find(family, major, packages) for family in _WHEELS} if major else {}
    return {
        "packages": packages,
        "cuda_major": major,
        "libraries": {family: library for family, library in found.items() if library},
        "variables": {name: os.environ[name] for name in _VARIABLES if name in os.environ},
    }


def installed_packages() -> dict[str, str]:
    records = (path for folder in reversed(sys.path) for path in Path(folder).glob("*.dist-info"))
    parts = (path.stem.lower().partition("-") for path in records)
    return {
        name.replace("_", "-"): version
        for name, _, version in parts
        if name.startswith(("jax", "nvidia"))
    }


def find(family: str, major: int, packages: dict[str, str]) -> dict[str, Any] | None:
    """The plugin's RPATH puts the wheels before the loader's usual folders."""
    if family == "cupti" and major < _CUPTI_NEEDS_A_DRIVER_FROM:
        return None
    endings = {
        "cudnn": ["9", "8"],
        "nccl": ["2"],
        "cudart": ["11.0" if major == 11 else str(major)],
    }
    sonames = [f"lib{family}.so.{ending}" for ending in endings.get(family, [str(major)])]
    in_wheels = (
        (soname, path)
        for soname in sonames
        for folder in sys.path
        for path in Path(folder).glob(f"nvidia/*/lib/{soname}")
    )
    in_system = ((soname, path) for soname in sonames for path in _loaded_from(soname))
    in_wheel = next(in_wheels, None)
    soname, path = in_wheel or next(in_system, ("", None))
    if not path:
        return None
    owners = [name for name in packages if re.fullmatch(rf"{_WHEELS[family]}(-cu\d+)?", name)]
    if family == "cupti":
        version = _cupti_version(path, major)
    elif in_wheel and len(owners) == 1:
        version = packages[owners[0]]  # to load cuBLAS and ask would take longer than all the rest
    else:
        version = _asked(family, path, major)
    return {
        "soname": soname,
        "path": str(path),
        "version": version,
        "from_wheel": bool(in_wheel),
        "exports": exports_of(path),
        "code": dict(_code_of(family, path, soname)),
    }


def _code_of(family: str, path: Path, soname: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """cuDNN keeps its kernels in parts beside it. CUPTI's serve only the profiler."""
    fatbin = importlib.import_module("fatbin")  # the verifier's, handed in beside this file
    parts = path.parent.glob(f"libcudnn_*{soname[soname.index('.so') :]}")
    for file in {"cudnn": sorted(parts), "cupti": []}.get(family, [path]):
        with suppress(OSError, ValueError):  # the verifier reports a damaged file
            if targets := sorted(fatbin.targets(file)):
                usable = {
                    sm: [str(target) for target in targets if target.runs_on(int(sm))]
                    for sm in sys.argv[1:]
                }
                yield file.name, {"targets": list(map(str, targets)), "usable": usable}


def exports_of(library: Path) -> list[str]:
    """Weak symbols too, which all of NCCL's calls are."""
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        table, stride, count = _ELF_HEADER.unpack_from(data)
        sections = [_SECTION.unpack_from(data, table + i * stride) for i in range(count)]
        _, offset, size, link = next(each for each in sections if each[0] == _DYNAMIC_SYMBOLS)
        _, start, length, _ = sections[link]
        symbols, text = data[offset : offset + size], data[start : start + length]
    names = {
        text[name : text.index(b"\0", name)].decode(errors="replace")
        for name, info, section in _SYMBOL.iter_unpack(symbols)
        if section not in (_UNDEFINED, _ABSOLUTE) and info >> 4 != _LOCAL
    }
    return sorted(name for name in names if name.isidentifier() and name not in _OF_THE_LINKER)


def _loaded_from(soname: str) -> list[Path]:
    try:
        ctypes.CDLL(soname)
    except OSError:
        return []
    lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    paths = (Path(line[line.index("/") :]) for line in lines if "/" in line)
    return [path for path in paths if path.name.startswith(soname.partition(".so")[0] + ".so")]


def _cupti_version(library: Path, major: int) -> str:
    """That of its interface, such as 130202, which is not that of its wheel."""
    header = library.parent.parent / "include/cupti_version.h"
    text = header.read_text(errors="replace") if header.exists() else ""
    found = re.search(r"define\s+CUPTI_API_VERSION\s+(\d+)", text)
    return found[1] if found else str(major * 10000)


def _asked(family: str, path: Path, major: int) -> str:
    library = ctypes.CDLL(str(path))
    values = [ctypes.c_int() for _ in range(3)]
    if family == "nccl":
        library.ncclGetVersion(ctypes.byref(values[0]))
        first, rest = divmod(values[0].value, 10000 if values[0].value >= 10000 else 1000)
        return f"{first}.{rest // 100}.{rest % 100}"
    if family == "cudart":
        library.cudaRuntimeGetVersion(ctypes.byref(values[0]))
        if code := values[0].value:
            return f"{code // 1000}.{code % 1000 // 10}"
        # Before CUDA 12 it tells nothing without a driver, but its file's name does.
        return path.resolve().name.rpartition(".so.")[2] or str(major)
    for part, value in enumerate(values):
        getattr(library, f"{family}GetProperty")(part, ctypes.byref(value))
    return ".".join(str(value.value) for value in values)


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parent))  # PYTHONSAFEPATH would leave it out
    sys.stdout.write(f"\n{json.dumps(survey())}\n")
