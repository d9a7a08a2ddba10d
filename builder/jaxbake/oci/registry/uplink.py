"""How many uploads may share the line. Side by side each is slower, and GHCR allows ten minutes."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jaxbake.net.retry import TransientFailure

_SECONDS = 300  # in which all that is under way should have gone
_SLOWEST = 125_000  # bytes a second, taken for granted before anything is measured
_SETTLING = 10  # seconds added to the measured time, since the first bytes only fill buffers


class Uplink:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._started = clock, clock()
        self._changed = threading.Condition()
        self._under_way: list[int] = []
        self._sent = 0
        self._was_cut = False

    def count(self, size: int) -> None:
        with self._changed:
            self._sent += size
            self._changed.notify_all()

    def has_room(self, size: int) -> bool:
        """After one upload was cut the others go alone, since the limit may be a shorter one."""
        rate = _SLOWEST + self._sent / (self._clock() - self._started + _SETTLING)
        fits = not self._was_cut and sum(self._under_way) + size <= rate * _SECONDS
        return fits or not self._under_way

    @contextmanager
    def share(self, size: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self.has_room(size))
            self._under_way.append(size)
        try:
            yield
        except TransientFailure:
            self._was_cut = True
            raise
        finally:
            with self._changed:
                self._under_way.remove(size)
                self._changed.notify_all()
