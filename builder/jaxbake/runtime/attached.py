"""Running a program on this terminal, as if the user had started it."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def run_attached(
    command: Sequence[str],
    environment: Mapping[str, str] | None = None,
    descriptors: Sequence[int] = (),
    depth: int = 0,
) -> int:
    """Signals are passed on, and the program decides when to end. Returns a shell's status.

    They go to the process that many generations below it, for one that cannot pass them on.
    """
    with subprocess.Popen(command, env=environment, pass_fds=descriptors) as child:

        def forward(number: int, _: object) -> None:
            if not (number == signal.SIGINT and _is_in_foreground()):  # the child has it already
                if (receiver := _descendant(child.pid, depth)) is None:
                    child.kill()  # it has not got that far
                else:
                    with suppress(ProcessLookupError):
                        os.kill(receiver, number)

        before = {number: signal.signal(number, forward) for number in heeded_stops()}
        try:
            status = child.wait()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
    return status if status >= 0 else 128 - status


def heeded_stops() -> list[signal.Signals]:
    """The signals that are passed on: all but those that this run ignores, as under nohup."""
    return [number for number in _STOPS if signal.getsignal(number) != signal.SIG_IGN]


def _descendant(pid: int, depth: int) -> int | None:
    """By the eldest child of each: the others are orphans that it has adopted."""
    if not depth:
        return pid
    children = []
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = file.read_bytes().rpartition(b")")[2].split()
            if int(fields[1]) == pid:
                children.append((int(fields[19]), int(file.parent.name)))
    return _descendant(min(children)[1], depth - 1) if children else None


def _is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
