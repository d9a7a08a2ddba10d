"""NVIDIA's container toolkit finds no forward-compatibility driver to put before the host's."""

from __future__ import annotations

import os
from pathlib import Path

from verify.lockfile import Lock
from verify.outcome import Outcome, verdict

FOLDER = "/usr/local/cuda/compat"  # the only one that the toolkit reads


def stays_off(lock: Lock, folder: str = FOLDER) -> Outcome:
    libraries = {path.resolve() for path in Path(folder).glob("libcuda.so.*") if path.is_file()}
    found = [
        f"{library} takes the place of any older driver, and then CUDA fails with error 804 on a "
        "GeForce, or 803 on a driver branch that it does not support"
        for library in sorted(libraries)
    ]
    fix = f"add `RUN rm -r {folder}/`, or put the folder on LD_LIBRARY_PATH if you want it"
    on_path = {Path(each).resolve() for each in os.getenv("LD_LIBRARY_PATH", "").split(":") if each}
    in_apt = any(package.startswith("cuda-compat") for package in lock.apt)
    if found and (in_apt or Path(folder).resolve() in on_path):
        return verdict("the image asks for forward compatibility", [], fix, found)
    return verdict("no cuda-compat library can displace the host's driver", found, fix)
