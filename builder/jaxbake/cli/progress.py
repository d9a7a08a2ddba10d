"""Progress as bars on a terminal, and as plain lines in a log."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.text import Text

from jaxbake.cli.console import console, say
from jaxbake.progress import Advance, Progress, format_size

# A log gets a line after the first pause, and each next pause is twice as long, up to the last.
_FIRST_PAUSE, _LONGEST_PAUSE = 20, 120


def choose_progress() -> Progress:
    return TerminalProgress() if console(stderr=True).is_interactive else LogProgress()


class LogProgress(Progress):
    _doing = ""

    @contextmanager
    def step(self, title: str, total_bytes: int | None = None) -> Iterator[Advance]:
        started, done = time.monotonic(), 0
        counting, ended = threading.Lock(), threading.Event()

        def advance(count: int) -> None:
            nonlocal done
            with counting:
                done += count

        def beat() -> None:
            pause = _FIRST_PAUSE
            while not ended.wait(pause):
                share = f"{format_size(done)} of {format_size(total_bytes)}" if total_bytes else ""
                state = "; ".join(filter(None, (share, self._doing))) or "still running"
                self.detail(f"{title}: {state} ({time.monotonic() - started:.0f} s so far)")
                pause = min(2 * pause, _LONGEST_PAUSE)

        self._doing = ""
        self.note(f"{title} ...")
        threading.Thread(target=beat, daemon=True).start()
        try:
            yield advance
        finally:
            ended.set()
        if (seconds := time.monotonic() - started) >= 2:
            self.detail(f"{title}: done in {seconds:.0f} s")

    def detail(self, text: str) -> None:
        say(f"    {text}", stderr=True)

    def doing(self, text: str) -> None:
        self._doing = text

    def note(self, text: str) -> None:
        say(f"  {text}", stderr=True)

    def warn(self, text: str) -> None:
        say(f"\nwarning: {text}\n", "bold yellow", stderr=True)


class TerminalProgress(LogProgress):
    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._is_ascii = self._console.options.ascii_only
        self._detail = Text(
            style="dim", no_wrap=True, overflow="crop" if self._is_ascii else "ellipsis"
        )

    @contextmanager
    def step(self, title: str, total_bytes: int | None = None) -> Iterator[Advance]:
        from rich import progress
        from rich.console import Group
        from rich.live import Live

        columns = [
            progress.SpinnerColumn("line" if self._is_ascii else "dots"),
            progress.TextColumn("{task.description}", markup=False),
        ]
        if total_bytes:
            columns += [progress.BarColumn(), progress.DownloadColumn()]
        bar = progress.Progress(*columns, progress.TimeElapsedColumn())
        task = bar.add_task(self._console.render_str(title).plain, total=total_bytes)
        started = time.monotonic()
        self._detail.plain = ""
        shown = Group(bar, self._detail)
        with Live(shown, console=self._console, transient=True, redirect_stdout=False):
            yield lambda count: bar.advance(task, count)
        self.note(f"{title}: {time.monotonic() - started:.0f} s")

    def detail(self, text: str) -> None:
        self._detail.plain = self._console.render_str(f"  {text}").plain

    def doing(self, text: str) -> None:
        self.detail(text)
