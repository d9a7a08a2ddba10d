"""Waiting on several things at once."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_JOBS_GRACE, _TIDYING_GRACE = 1.5, 8  # seconds after Ctrl-C


def side_by_side(
    work: Callable[[Item], Result], items: Sequence[Item], width: int = 8
) -> list[Result]:
    """Results in order, or the first failure at once.

    A thread pool would hold Ctrl-C and that failure back until every stalled download timed out.
    """
    waiting = deque(enumerate(items))
    outcomes: SimpleQueue[tuple[int, Result] | BaseException] = SimpleQueue()

    def run() -> None:
        while True:
            try:
                position, item = waiting.popleft()
            except IndexError:
                return
            try:
                outcomes.put((position, work(item)))
            except BaseException as error:
                outcomes.put(error)

    results: dict[int, Result] = {}
    try:
        for _ in range(min(width, len(items))):
            threading.Thread(target=run, daemon=True).start()
        for _ in items:
            outcome = outcomes.get()
            if isinstance(outcome, BaseException):
                raise outcome
            results[outcome[0]] = outcome[1]
    finally:
        waiting.clear()
    return [results[position] for position in range(len(items))]


class Workers:
    """A thread pool that does not hold Ctrl-C back.

    After an ordinary failure its block waits for the running jobs. After Ctrl-C it waits only a
    moment, since a job may be deep in a library or waiting for a silent server.
    """

    def __init__(self, width: int) -> None:
        self._width = width
        self._queue: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def submit(self, work: Callable[..., Result], *arguments: object) -> Future[Result]:
        future: Future[Result] = Future()

        def run() -> None:
            try:
                future.set_result(work(*arguments))
            except BaseException as error:
                future.set_exception(error)

        self._queue.put(run)
        if len(self._threads) < self._width:
            thread = threading.Thread(target=self._serve, daemon=True)
            thread.start()
            self._threads.append(thread)
        return future

    def shutdown(self, patience: float | None = None) -> None:
        """With `patience`, jobs that run for more seconds are left to themselves."""
        for _ in self._threads:
            self._queue.put(None)
        limit = _seconds_left(_JOBS_GRACE) if patience is None else patience
        started = time.monotonic()
        for thread in self._threads:
            thread.join(None if limit is None else max(0, started + limit - time.monotonic()))

    def _serve(self) -> None:
        for run in iter(self._queue.get, None):
            run()


def tidy_up(work: Callable[[], object]) -> None:
    """Do the work. After Ctrl-C, stop waiting for it in time: the next run's sweep finishes it."""
    if (left := _seconds_left(_TIDYING_GRACE)) is None:
        work()
    else:
        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        thread.join(left)


def _seconds_left(grace: float) -> float | None:
    """Of the grace since the Ctrl-C that is being handled. None if there is none."""
    error = sys.exception()
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    if error is None:
        return None
    noticed: float = vars(error).setdefault("noticed", time.monotonic())
    return max(0, noticed + grace - time.monotonic())
