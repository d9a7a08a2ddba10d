"""The child processes of one planning run and their scratch folder. `close` ends them all."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from jaxbake.errors import DISK_ERRORS, OutsideTrouble, writing
from jaxbake.leftovers import owned_children, scratch_path
from jaxbake.places import PLAN_PREFIX


def disk_failure_in(message: str, place: Path | str) -> OSError | None:
    """uv and rattler end the system's errors as Rust does: with `(os error 28)`."""
    numbers = map(int, re.findall(r"\(os error (\d+)\)", message))
    number = next((each for each in numbers if each in DISK_ERRORS), None)
    return OSError(number, os.strerror(number), str(place)) if number else None


class Processes:
    def __init__(self) -> None:
        self.folder = scratch_path(Path(tempfile.gettempdir()), PLAN_PREFIX)
        self.folder.mkdir(mode=0o700)
        self._children: set[subprocess.Popen[str]] = set()
        self._guard = threading.Lock()
        self._closed = False

    def run(
        self, command: Sequence[str], env: Mapping[str, str], stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        with owned_children() as marks:
            return self._run(command, {**env, **marks}, stdin)

    def _run(
        self, command: Sequence[str], env: Mapping[str, str], stdin: str
    ) -> subprocess.CompletedProcess[str]:
        with self._guard:
            self._require_open()
            child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**env, "TMPDIR": str(self.folder)},
                cwd=self.folder,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,  # so that Ctrl-C reaches it through `close` alone
            )
            self._children.add(child)
        output, errors = child.communicate(stdin)
        with self._guard:
            self._children.discard(child)
        return subprocess.CompletedProcess(command, child.returncode, output, errors)

    def write(self, text: str) -> Path:
        with self._guard:
            self._require_open()
            handle, name = tempfile.mkstemp(".txt", dir=self.folder)
            with writing(self.folder), os.fdopen(handle, "w", encoding="utf-8") as file:
                file.write(text)
        return Path(name)

    def close(self) -> None:
        with self._guard:
            self._closed = True
            for child in self._children:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)
                child.wait()
            shutil.rmtree(self.folder, ignore_errors=True)

    def _require_open(self) -> None:
        if self._closed:
            raise OutsideTrouble("Planning has been stopped.")
