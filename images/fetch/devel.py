"""Make one CUDA toolkit of conda-forge's compilers and the wheels' libraries, by links alone.

Both engines use `additions` and `is_left_out`, which touch no file. As a program it applies them.
"""

from __future__ import annotations

import platform
import re
from collections.abc import Collection, Iterable, Iterator
from importlib.metadata import distributions
from pathlib import Path, PurePosixPath

PREFIX = "/opt/devel"
CUDA_HOME = f"{PREFIX}/cuda"
ON_PATH = "/opt/python/bin"
_NVIDIA_MACHINES = {"aarch64": "sbsa"}  # where NVIDIA's name for a machine is not uname's

# nvcc finds its parts from the path that it is started by, which a link would change.
NVCC_SCRIPT = f'#!/bin/sh\nexec {PREFIX}/bin/nvcc "$@"\n'.encode()
SCRIPTS = (f"{ON_PATH}/nvcc", f"{CUDA_HOME}/bin/nvcc")

_BINUTILS = ("ar", "as", "c++filt", "ld", "nm", "objcopy", "objdump", "ranlib", "readelf", "strip")
# XLA would take these from PATH, and must keep to those of its locked wheel.
_OFF_PATH = ("ptxas", "nvlink", "fatbinary", "bin2c", "cuobjdump", "nvdisasm")
_PART_OF_NVCC = re.compile(r"nvidia-(cuda-(nvcc|crt|cccl)|nvvm)(-cu\d+)?")
_HEADER = re.compile(r".*/site-packages/nvidia/[^/]+/include/(.+(?<!\.py)(?<!\.pyc))")
_LIBRARY = re.compile(r".*/site-packages/nvidia/[^/]+/lib/(([^/]+\.so)(\.[0-9.]+)?)")


def is_left_out(path: str) -> bool:
    """conda-forge's CUDA runtime would be a second copy."""
    return path.startswith(PREFIX) and PurePosixPath(path).name.startswith("libcudart.so")


def is_linked(wheel_name: str) -> bool:
    name = wheel_name.lower().replace("_", "-")
    return name.startswith("nvidia-") and not _PART_OF_NVCC.fullmatch(name)


def additions(
    toolchain: Collection[str], wheel_files: Iterable[str], machine: str
) -> dict[str, str]:
    """Link -> target, from the paths in PREFIX and those of the wheels that `is_linked`.

    `machine` is the image's, as `uname -m` gives it. The host that calls this may have another.
    """
    # Where nvcc looks for headers and libraries.
    toolkit = f"{PREFIX}/targets/{_NVIDIA_MACHINES.get(machine, machine)}-linux"
    links = {f"{CUDA_HOME}/{name}": f"{toolkit}/lib" for name in ("lib", "lib64")}
    links[f"{CUDA_HOME}/include"] = f"{toolkit}/include"
    tools = {f"{ON_PATH}/{name}": target for name, target in _commands(machine).items()}
    tools.update({f"{CUDA_HOME}/bin/{name}": f"{PREFIX}/bin/{name}" for name in _OFF_PATH})
    tools[f"{CUDA_HOME}/nvvm"] = f"{PREFIX}/nvvm"
    links.update({link: target for link, target in tools.items() if target in toolchain})
    # Of libfoo.so.12 and libfoo.so.12.1, libfoo.so must lead to the first: its soname.
    for file in sorted(wheel_files, key=lambda file: (len(file), file)):
        for link in _links_to(file, toolkit):
            if link not in toolchain:
                links.setdefault(link, file)
    return dict(sorted(links.items()))


def _commands(machine: str) -> dict[str, str]:
    gnu = f"{PREFIX}/bin/{machine}-conda-linux-gnu-"
    return {
        **{name: gnu + name for name in ("gcc", "g++", "cpp", *_BINUTILS)},
        **{"cc": f"{gnu}gcc", "c++": f"{gnu}g++"},
        **{name: f"{PREFIX}/bin/{name}" for name in ("make", "cuobjdump", "nvdisasm")},
    }


def _links_to(file: str, toolkit: str) -> Iterator[str]:
    if header := _HEADER.fullmatch(file):
        yield f"{toolkit}/include/{header[1]}"
    elif library := _LIBRARY.fullmatch(file):
        yield from (f"{toolkit}/lib/{name}" for name in library.group(1, 2))
        yield f"{PREFIX}/lib/{library[1]}"  # this GCC gives that folder as RPATH to all it links


def main() -> None:
    toolchain = set()
    for file in list(Path(PREFIX).rglob("*")):
        if is_left_out(str(file)):
            file.unlink()
        else:
            toolchain.add(str(file))
    wheels = [each for each in distributions() if is_linked(each.metadata["Name"])]
    files = [str(file.locate()) for each in wheels for file in each.files or ()]
    for link, target in additions(toolchain, files, platform.machine()).items():
        _vacant(link).symlink_to(target)
    for script in SCRIPTS:
        _vacant(script).write_bytes(NVCC_SCRIPT)
        Path(script).chmod(0o755)


def _vacant(name: str) -> Path:
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    return path


if __name__ == "__main__":
    main()
