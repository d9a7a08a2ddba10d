"""Memoization: across the threads of one run, and on disk between runs."""

import atexit
import hashlib
import json
import math
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from jaxbake.errors import JaxbakeError
from jaxbake.files import write_atomically
from jaxbake.limits import read_record
from jaxbake.places import cache_dir

T = TypeVar("T")

# Downloads run in daemon threads, which must not be cut off halfway through a file at exit.
_writing = threading.Lock()
atexit.register(_writing.acquire, timeout=2)


class Once(Generic[T]):
    """A memo in which threads that ask for one key share one computation, or its error."""

    def __init__(self) -> None:
        self._slots: dict[Hashable, tuple[threading.Lock, list[T | JaxbakeError]]] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        # A key can be slow to hash, so it is looked up once.
        lock, kept = self._slots.setdefault(key, (threading.Lock(), []))
        with lock:
            if not kept:
                try:
                    kept.append(compute())
                except JaxbakeError as error:
                    kept.append(error)
        outcome = kept[0]
        if isinstance(outcome, JaxbakeError):
            raise outcome
        return outcome


def remembered(
    kind: str,
    key: str,
    compute: Callable[[], Any],
    max_age: float = math.inf,
    may_store: Callable[[Any], bool] = lambda _: True,
) -> Any:
    """A JSON value from the cache if it is young enough, else computed and stored."""
    path = cache_dir() / "metadata" / f"{kind}-v1" / hashlib.sha256(key.encode()).hexdigest()
    with suppress(OSError, ValueError, RecursionError):
        if 0 <= time.time() - path.stat().st_mtime < max_age:
            return json.loads(read_record(path))
    value = compute()
    if not may_store(value):
        return value
    with _writing, suppress(OSError):  # a full or read-only cache only costs time
        write_atomically(path, json.dumps(value).encode())
    return value
