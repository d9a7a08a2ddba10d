"""Scratch folders and mutexes in the cache."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxbake.cache.leases import hold_cache
from jaxbake.places import cache_dir


@contextmanager
def scratch_dir() -> Iterator[Path]:
    """A folder that is gone afterwards. It lies in the cache, since /tmp is often small."""
    with tempfile.TemporaryDirectory(dir=hold_cache(), ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def exclusive(name: str, while_waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Wait until no other jaxbake that uses this cache is working on `name`."""
    from filelock import FileLock, Timeout  # slow to import, and `lock --check` never needs it

    hold_cache()
    folder = cache_dir() / "mutexes"
    folder.mkdir(parents=True, exist_ok=True)
    mutex = FileLock(folder / name, timeout=0.5)
    while not mutex.is_locked:
        try:
            mutex.acquire()
        except Timeout:
            while_waiting()
    try:
        yield
    finally:
        mutex.release()
