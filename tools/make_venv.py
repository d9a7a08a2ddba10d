"""Make .venv and install this checkout into it. Usage: make_venv.py jaxbake|dev"""

from __future__ import annotations  # an older Python must get as far as the message below

import importlib.util
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

OLDEST_PYTHON = (3, 11)
ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = str(VENV / "bin/python")


def succeeds(*command: str, folder: str | None = None) -> bool:
    return subprocess.run(command, cwd=folder, stdout=sys.stderr, check=False).returncode == 0


def find_pip(scratch: str) -> list[str]:
    """A pip that installs into .venv. Debian and Ubuntu ship Python without one."""
    if (VENV / "bin/pip").exists():
        return [PYTHON, "-m", "pip"]
    if importlib.util.find_spec("ensurepip"):
        subprocess.run([PYTHON, "-m", "ensurepip", "--default-pip"], stdout=subprocess.DEVNULL)
        return [PYTHON, "-m", "pip"]
    if shutil.which("apt-get") and succeeds(
        "apt-get", "-qq", "download", "python3-pip-whl", folder=scratch
    ):
        succeeds("dpkg-deb", "--extract", str(next(Path(scratch).glob("*.deb"))), scratch)
        return [PYTHON, str(next(Path(scratch).rglob("pip-*.whl")) / "pip")]
    sys.exit("This Python has no ensurepip. Install it (python3-venv on Debian) and try again.")


def main(part: str) -> None:
    if sys.version_info[:2] < OLDEST_PYTHON:
        sys.exit("jaxbake needs Python 3.11 or later. Name one, as in `make PYTHON=python3.12`.")
    print("Setting up .venv ...", file=sys.stderr)
    if not Path(PYTHON).exists():
        venv.create(VENV, symlinks=True)
    target = f"{ROOT}[dev]" if part == "dev" else str(ROOT)
    with tempfile.TemporaryDirectory() as scratch:
        install = ["install", "--quiet", "--disable-pip-version-check", "--editable", target]
        if not succeeds(*find_pip(scratch), *install):
            sys.exit("pip could not install jaxbake. Check the network and your pip settings.")
    for installed in ("jaxbake", part):
        (VENV / f"has-{installed}").touch()


if __name__ == "__main__":
    main(sys.argv[1])
