"""What `torch.compile` and Triton need as any UID, on a read-only root, with no home folder.

Each variable is set only where they would fail without it. In the image's own variables, CC would
displace a compiler that apt installs, and all users of a node would share one cache.
"""

from __future__ import annotations

import getpass
import os
import shutil
import tempfile
from pathlib import Path

COMPILER = Path(f"/opt/cc/bin/{os.uname().machine}-conda-linux-gnu-gcc")


def prepare_triton() -> None:
    if "CC" not in os.environ and COMPILER.exists() and not _has_compiler():
        os.environ["CC"] = str(COMPILER)
    try:
        home = Path.home()
    except (KeyError, RuntimeError):
        home = Path(os.environ.setdefault("HOME", "/"))  # an old Triton asks for it regardless
    is_placed = "TRITON_CACHE_DIR" in os.environ or "TRITON_HOME" in os.environ
    if not is_placed and not any(os.access(each, os.W_OK) for each in (home, home / ".triton")):
        os.environ["TRITON_CACHE_DIR"] = f"{_inductor_cache()}/triton"


def _has_compiler() -> bool:
    found = shutil.which("gcc") or shutil.which("clang")
    if found and found.startswith(("/usr/bin/", "/bin/")):
        return Path("/usr/include/stdlib.h").exists()  # apt's gcc only recommends the headers
    return bool(found)


def _inductor_cache() -> str:
    try:
        temporary = tempfile.gettempdir()
    except FileNotFoundError:  # nothing is writable, which must not fail the import
        temporary = "/tmp"
    default = f"{temporary}/torchinductor_{getpass.getuser()}"
    return os.environ.get("TORCHINDUCTOR_CACHE_DIR") or default
