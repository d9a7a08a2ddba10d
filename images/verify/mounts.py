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
    own = ("/", _mount_point(sys.prefix))
    return is_driver_folder(str(Path(path).parent)) and _mount_point(path) not in own


def _mount_point(path: str) -> str:
    # Device numbers would not do: under Enroot the image and the driver can share a disk.
    lines = os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).split("\n")
    points = {
        re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), line.split(" ")[4])
        for line in filter(None, lines)
    }
    real = Path(os.path.realpath(path))
    return next((str(each) for each in (real, *real.parents) if str(each) in points), "/")
