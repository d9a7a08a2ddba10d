"""Whether this user may make namespaces, and if not, which setting forbids it."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from jaxbake.errors import OutsideTrouble

# Ubuntu grants the user namespace and withholds its capabilities, which the second call needs.
_TRY = """
import ctypes, os, sys
unshare = ctypes.CDLL(None, use_errno=True).unshare
if unshare(0x10000000) or unshare(0x20000):  # CLONE_NEWUSER, CLONE_NEWNS
    sys.exit(os.strerror(ctypes.get_errno()))
"""
_SETTINGS = (  # with the value that forbids, and one that allows
    ("user.max_user_namespaces", "0", "15000"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
)
OTHER_RUNTIMES = "use --runtime apptainer, podman or docker"


def namespace_refusal() -> str | None:
    """The kernel's answer, where it is no."""
    command = [sys.executable, "-I", "-S", "-c", _TRY]
    tried = subprocess.run(command, capture_output=True, text=True, check=False)
    return (tried.stderr.strip() or "the attempt was killed") if tried.returncode else None


def no_namespaces(said: str, sysctls: Path = Path("/proc/sys")) -> OutsideTrouble:
    cause = "The rootless runtime needs user namespaces, which are forbidden here"
    for name, forbids, allows in _SETTINGS:
        with suppress(OSError):
            if sysctls.joinpath(*name.split(".")).read_text().strip() == forbids:
                return OutsideTrouble(
                    f"{cause} by {name} = {forbids}.",
                    f"Have an administrator run `sysctl {name}={allows}`, or {OTHER_RUNTIMES}.",
                )
    return OutsideTrouble(
        f"{cause} ({said}). In a container, its seccomp or AppArmor profile usually does that.",
        f"Allow them there, or {OTHER_RUNTIMES}.",
    )
