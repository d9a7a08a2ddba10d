"""Runs in a container, on Python 3.8 or later: builds /app as a package, and installs it.

The install is an editable one, so the package's files exist once, in /app, and editing one
changes no other layer. The result says which of them the build has read.
"""

from __future__ import annotations

import ensurepip
import hashlib
import importlib
import json
import os
import subprocess
import sys
import traceback
import zipfile
from functools import reduce
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
APP, TOOLS, WHEELS, LOG = Path("/app"), HERE / "tools", HERE / "built", HERE / "log"
PACKAGES = "lib/python{}.{}/site-packages".format(*sys.version_info)
# Its editable install runs the compiler at every import.
NEVER_EDITABLE = ("mesonpy",)
STARTED = "started a program"
# Each Python of the build logs what it opens. What other programs read cannot be seen.
WATCH = f"""
import os, sys
log = os.open({str(LOG)!r}, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
def watch(event, arguments):
    if event == "open" and not isinstance(arguments[0], int):
        os.write(log, os.path.realpath(os.fsencode(arguments[0])) + b"\\0")
    elif event in ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"):
        if os.path.basename(os.fsdecode(arguments[0])) not in ("git", "hg", "uname", "file"):
            os.write(log, b"{STARTED}\\0")
sys.addaudithook(watch)
"""


def run(*command: object) -> None:
    if status := subprocess.run(list(map(str, command)), stderr=sys.stdout, check=False).returncode:
        sys.exit(status)


def install(python: object, wheels: list[Path], *more: object) -> None:
    pip = max(Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl")) / "pip"
    quiet = ("--quiet", "--disable-pip-version-check", "--no-warn-script-location")
    offline = ("--isolated", "--no-cache-dir", "--no-index", "--no-deps", "--no-compile")
    run(python, "-I", "-B", pip, "install", *quiet, *offline, *more, *wheels)


def call_hook(request: dict[str, Any], step: str) -> None:
    """In a process of its own, as PEP 517 has it."""
    sys.path[:1] = [str(APP / folder) for folder in request["backend_path"]]
    module, _, inside = request["backend"].partition(":")
    backend = reduce(getattr, filter(None, inside.split(".")), importlib.import_module(module))
    is_editable = hasattr(backend, "build_editable") and module not in NEVER_EDITABLE
    kind = "editable" if is_editable else "wheel"
    sys.argv = sys.argv[:1]
    if step == "build":
        getattr(backend, f"build_{kind}")(str(WHEELS))
    else:
        asked: list[str] = getattr(backend, f"get_requires_for_build_{kind}", list)()
        (HERE / "asked.json").write_text(json.dumps(asked))


def what_was_read(wheel: Path) -> dict[str, Any]:
    logged = set(map(os.fsdecode, LOG.read_bytes().split(b"\0")))
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if archive.getinfo(name).file_size]
        copied = [hashlib.sha256(archive.read(name)).hexdigest() for name in names]
    return {
        "wheel": wheel.name,
        "opened": sorted(path[len(f"{APP}/") :] for path in logged if path.startswith(f"{APP}/")),
        "copied": copied,
        "started_programs": STARTED in logged,
    }


def main(request: dict[str, Any]) -> dict[str, Any]:
    os.umask(0o022)
    os.environ.pop("PIP_CONSTRAINT", None)
    python = TOOLS / "bin/python"
    run(sys.executable, "-I", "-B", "-m", "venv", "--without-pip", "--system-site-packages", TOOLS)
    if tools := sorted((HERE / "downloads").glob("*.whl")):
        install(python, tools, "--ignore-installed")
    (TOOLS / PACKAGES / "_jaxbake_watch.py").write_text(WATCH)
    (TOOLS / PACKAGES / "_jaxbake_watch.pth").write_text("import _jaxbake_watch\n")
    os.environ["PATH"] = f"{TOOLS}/bin:{os.environ['PATH']}"
    os.chdir(APP)
    run(python, __file__, "ask")
    asked = json.loads((HERE / "asked.json").read_text())
    if not set(asked) <= set(request["requires"]):
        return {"asked": asked}
    WHEELS.mkdir()
    run(python, __file__, "build")
    [wheel] = WHEELS.glob("*.whl")
    os.chdir(HERE)
    # By name, since pip records the path of a file.
    name, version = wheel.name.split("-")[:2]
    install(sys.executable, [], "--force-reinstall", f"--find-links={WHEELS}", f"{name}=={version}")
    return what_was_read(wheel)


if __name__ == "__main__":
    given = json.loads((HERE / "request.json").read_text())
    if sys.argv[1:]:
        try:
            call_hook(given, sys.argv[1])
        except Exception as error:  # the outer frames are the backend's, and say nothing
            where = traceback.extract_tb(error.__traceback__)[-3:]
            what = traceback.format_exception_only(type(error), error)
            sys.exit("".join([*traceback.format_list(where), *what]).rstrip())
    else:
        (HERE / "result.json").write_text(json.dumps(main(given)))
