"""What a UID needs that /etc/passwd lacks and that has no home folder, as under `--user 12345`.

Each variable is set only where a program would fail without it.
"""

from __future__ import annotations

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any


def name_the_user(getpass: Any) -> None:
    """Inductor, Ray, wandb and many others ask for the name, and fail without one."""
    try:
        getpass.getuser()
    except (KeyError, OSError):
        os.environ["LOGNAME"] = f"uid_{os.getuid()}"


def prepare_jupyter(paths: Any) -> None:
    """`paths` is jupyter_core's module. Kernels and terminals inherit the home folder."""
    paths.SYSTEM_CONFIG_PATH.append(str(Path(__file__).parent))  # jupyter_server_config.py
    try:
        home = Path.home()
    except (KeyError, RuntimeError):
        home = Path(os.devnull)
    if any(each.is_dir() and os.access(each, os.W_OK) for each in _reachable(home)):
        return
    if private := _private_folder():
        os.environ["HOME"] = private
        if os.access(home / ".jupyter", os.R_OK):  # settings in a home that is mounted read-only
            os.environ.setdefault("JUPYTER_CONFIG_PATH", str(home / ".jupyter"))


def _reachable(home: Path) -> list[Path]:
    """Jupyter writes under ~/.local, which may be a mount in a home that is closed."""
    return [home, home / ".local"] if os.access(home, os.X_OK) else []


def _private_folder() -> str | None:
    """The same for each process of the user, so that `jupyter server list` finds the server."""
    for parent in filter(None, (os.environ.get("TMPDIR"), "/tmp", "/dev/shm")):
        folder = Path(parent, f"home_uid_{os.getuid()}")
        with suppress(OSError):
            with suppress(FileExistsError):
                folder.mkdir(0o700)
            found = folder.lstat()
            # On a shared /tmp another user may have taken the name.
            is_ours = found.st_uid == os.geteuid() and stat.S_ISDIR(found.st_mode)
            is_private = is_ours and not found.st_mode & 0o077
            return str(folder) if is_private else tempfile.mkdtemp(prefix="home_", dir=parent)
    return None
