"""The versions that tags are made from, read from the image and never from its lock."""

from __future__ import annotations

import contextlib
import ctypes
import platform
import re
from pathlib import Path

from verify.cuda import libraries, reported_version
from verify.installed import cuda_wheel, distributions
from verify.lockfile import Lock
from verify.outcome import PASSED, Outcome
from verify.versions import dotted, numbers

KEYS = ("cuda", "cudnn", "jax", "torch", "python", "os")


def read(lock: Lock | None) -> Outcome:
    runtime, cudnn = cuda_wheel("cuda-runtime"), cuda_wheel("cudnn")
    cuda = runtime.version if runtime else _of_the_system("cudart", lock)
    found = {
        "cuda": dotted(numbers(cuda)[:2]) if cuda else None,
        "cudnn": cudnn.version if cudnn else _of_the_system("cudnn", lock),
        "jax": _public_version("jax"),
        "torch": _public_version("torch"),
        "python": platform.python_version(),
        "os": _operating_system(),
    }
    return Outcome(PASSED, "", data=found)


def _public_version(name: str) -> str | None:
    return distributions()[name].version.split("+")[0] if name in distributions() else None


def _of_the_system(family: str, lock: Lock | None) -> str | None:
    for library in libraries(lock):
        if library.family == family:
            with contextlib.suppress(OSError):
                version = reported_version(library, ctypes.CDLL(library.path))
                return dotted(version) if version else None
    return None


def _operating_system() -> str | None:
    for path in ("/etc/os-release", "/usr/lib/os-release"):
        with contextlib.suppress(OSError):
            text = Path(path).read_text(errors="replace")
            fields = dict(re.findall(r"(?m)^(\w+)=[\"']?([\w.-]*)", text))
            release = fields.get("VERSION_ID") or fields.get("VERSION_CODENAME", "")
            return str(fields["ID"] + release) if "ID" in fields else None
    return None
