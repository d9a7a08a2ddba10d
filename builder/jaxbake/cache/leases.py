"""Sharing the cache with other runs: the gate, scratch folders and mutexes."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxbake.errors import writing
from jaxbake.leftovers import sweep
from jaxbake.owner import own_lease, remove_path
from jaxbake.places import cache_dir

GATE = "gate"

_announced: set[Path] = set()
_at_the_gate = threading.Lock()  # a thread that waits for the file itself sleeps 50 ms at a time


@contextmanager
def gate() -> Iterator[None]:
    """The cache's global lock. Pruning holds it; so, briefly, does taking a lease or an entry."""
    from filelock import FileLock  # slow to import, and `lock --check` never needs it

    cache_dir().mkdir(parents=True, exist_ok=True)
    with _at_the_gate, FileLock(cache_dir() / GATE):
        yield


def hold_cache() -> Path:
    """Keep pruning away from what this process uses from now on. Returns its scratch folder."""
    if (lease := own_lease()) not in _announced:
        with gate():  # a pruning that began without seeing the lease has ended
            sweep()
        _announced.add(lease)
    return lease


@contextmanager
def scratch_dir() -> Iterator[Path]:
    """A folder that is gone afterwards. It lies in the cache, since /tmp is often small."""
    folder = Path(tempfile.mkdtemp(dir=hold_cache()))
    try:
        with writing(folder):
            yield folder
    finally:
        remove_path(folder)  # TemporaryDirectory would change the mode of a hard-linked file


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
