"""Waiting on several things at once."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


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
