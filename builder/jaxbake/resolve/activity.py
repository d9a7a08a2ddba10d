"""Telling what each cell is waiting for, once planning has gone on for long enough to ask."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from jaxbake.progress import Progress

_EVERY, _LONGEST_PAUSE = 3.0, 15.0  # seconds
_MOST_AT_ONCE = 3


class Activity:
    """Cells change their step many times a second, so it is sampled and not logged."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._doing: dict[str, str] = {}

    def update(self, cell_id: str, text: str) -> None:
        self._doing[cell_id] = text

    def finish(self, cell_id: str) -> None:
        self._doing.pop(cell_id, None)

    @contextmanager
    def reported(self, title: str) -> Iterator[None]:
        ended = threading.Event()

        def sample() -> None:
            said, pause = "", _EVERY
            while not ended.wait(pause):
                pause = min(pause + _EVERY, _LONGEST_PAUSE)
                busy = [f"{cell_id}: {text}" for cell_id, text in self._doing.copy().items()]
                if busy and (text := "; ".join(busy[:_MOST_AT_ONCE])) != said:
                    self._progress.detail(said := text)

        with self._progress.step(title):
            threading.Thread(target=sample, daemon=True).start()
            try:
                yield
            finally:
                ended.set()
