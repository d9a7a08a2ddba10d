"""Running a program on this terminal, as if the user had started it."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def run_attached(command: Sequence[str], environment: Mapping[str, str] | None = None) -> int:
    """Signals are passed on, and the program decides when to end. Returns a shell's status."""
    with subprocess.Popen(command, env=environment) as child:

        def forward(number: int, _: object) -> None:
            if not (number == signal.SIGINT and _is_in_foreground()):  # the child has it already
                child.send_signal(number)

        heeded = [number for number in _STOPS if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, forward) for number in heeded}
        try:
            status = child.wait()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
    return status if status >= 0 else 128 - status


def _is_in_foreground() -> bool:
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
