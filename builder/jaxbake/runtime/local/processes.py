"""The launchers' processes: their output, their time limits, and ending them from any thread."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jaxbake.errors import Abandoned
from jaxbake.runtime.attached import run_attached
from jaxbake.runtime.local.launcher import Invocation
from jaxbake.runtime.model import Outcome


class LauncherProcesses:
    def __init__(self) -> None:
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._is_interrupted = False

    def run(self, invocation: Invocation, seconds: int) -> Outcome:
        with self._started(invocation) as process:
            try:
                streams, status = process.communicate(timeout=seconds), process.returncode
            except subprocess.TimeoutExpired:
                _kill(process)
                streams, status = process.communicate(), None
        self.check_interrupted()
        stdout, stderr = (stream.decode(errors="replace") for stream in streams)
        return Outcome(128 - status if status and status < 0 else status, stdout, stderr)

    def attach(self, it: Invocation) -> int:
        with _closing(it):
            return run_attached(it.arguments, it.environment, it.descriptors, it.depth)

    def interrupt(self) -> None:
        with self._lock:
            self._is_interrupted = True
            for process in self._running:
                _kill(process)

    def resume(self) -> None:
        self._is_interrupted = False

    def check_interrupted(self) -> None:
        if self._is_interrupted:
            raise Abandoned

    @contextmanager
    def _started(self, invocation: Invocation) -> Iterator["subprocess.Popen[bytes]"]:
        with _closing(invocation), self._lock:
            self.check_interrupted()
            process = subprocess.Popen(
                invocation.arguments,
                env=invocation.environment,
                pass_fds=invocation.descriptors,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # it has no terminal, and is killed as a group
                umask=0o022,
            )
            self._running.add(process)
        with process:
            try:
                yield process
            finally:
                with self._lock:
                    _kill(process)
                    self._running.remove(process)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    if process.returncode is None:  # else its id may be another's by now
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def _closing(invocation: Invocation) -> Iterator[None]:
    try:
        yield
    finally:
        for descriptor in invocation.descriptors:
            os.close(descriptor)
