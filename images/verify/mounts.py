"""Tells what the machine has mounted into a container from what the image holds."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

# Where the NVIDIA runtime, Kubernetes, Apptainer, WSL and NixOS put the driver.
_DRIVER_FOLDER = re.compile(
    r"/usr/local/nvidia(/.*)?|/\.singularity\.d/libs|/usr/lib/wsl/.*|/run/nvidia/driver/.*"
    r"|/run/opengl-driver/lib|/usr/local/cuda[^/]*/compat(/.*)?"
    rf"|(/usr)?/lib(64|/{os.uname().machine}-linux-gnu)"
)


def is_driver_folder(folder: str) -> bool:
    known = _DRIVER_FOLDER.fullmatch(os.path.normpath(folder))
    return bool(known) or os.access(f"{folder}/libcuda.so.1", os.F_OK)


def comes_with_the_driver(path: str) -> bool:
    """The file is in a driver folder, on another mount than the root and this Python."""
    if not is_driver_folder(str(Path(path).parent)):
        return False
    mounts = Mounts()
    own = ("/", mounts.point(os.path.realpath(sys.prefix)))
    return mounts.point(os.path.realpath(path)) not in own


class Mounts:
    """Device numbers alone would not do: under Enroot the image and the driver can share a disk."""

    def __init__(self) -> None:
        lines = os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).split("\n")
        rows = [line.split(" ") for line in lines if line]
        self._sources = {_unescaped(row[4]): (row[2], _unescaped(row[3])) for row in rows}

    def point(self, path: str) -> str:
        while path and path not in self._sources:
            path = path.rpartition("/")[0]
        return path or "/"

    def source(self, path: str) -> tuple[str, ...]:
        """The same for all of one tree, also where Apptainer's underlay binds it piece by piece."""
        point = self.point(path)
        device, folder = self._sources.get(point, ("", ""))
        if point == "/" or folder.endswith(point):
            return device, folder[: len(folder) - len(point.rstrip("/"))].rstrip("/")
        return device, folder, point


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)
