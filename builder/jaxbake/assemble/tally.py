"""Bytes done by work that runs on while another step is being shown."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from jaxbake.progress import Advance, Progress


class Tally:
    def __init__(self, total: int) -> None:
        self._total, self._done = total, 0
        self._shown: Advance | None = None
        self._counting = threading.Lock()

    def advance(self, count: int) -> None:
        with self._counting:
            self._done += count
            if self._shown:
                self._shown(count)

    @contextmanager
    def shown(self, progress: Progress, title: str) -> Iterator[None]:
        with progress.step(title, self._total) as advance:
            with self._counting:
                advance(self._done)
                self._shown = advance
            try:
                yield
            finally:
                self._shown = None
