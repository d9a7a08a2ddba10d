"""Leases: which jaxbake processes are using the cache, even if one was killed; and mutexes.

Each has a scratch folder with a locked file in it. The system drops the lock when the process
ends, however it ends.
"""

import atexit
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jaxbake.errors import writing
from jaxbake.places import cache_dir

SCRATCH = "scratch"
GATE = "gate"
LEASE_PREFIX = "jaxbake-"
_LEASE = ".lease"
_SINCE = ".since"  # the start time has its own file, since trying a lock may touch the lease

_own: dict[Path, Path] = {}
_taking = threading.Lock()


@contextmanager
def gate() -> Iterator[None]:
    """The cache's global lock. Pruning holds it; so, briefly, does taking a lease or an entry."""
    from filelock import FileLock  # slow to import, and `lock --check` never needs it

    cache_dir().mkdir(parents=True, exist_ok=True)
    with FileLock(cache_dir() / GATE):
        yield


def hold_cache() -> Path:
    """Keep pruning away from what this process uses from now on. Returns its scratch folder."""
    from filelock import FileLock

    parent = cache_dir() / SCRATCH
    with _taking:
        if parent not in _own or not _own[parent].is_dir():
            with gate():
                parent.mkdir(exist_ok=True)
                remove_stale_scratch()
                folder = Path(tempfile.mkdtemp(prefix=LEASE_PREFIX, dir=parent))
                lease = FileLock(folder / _LEASE, thread_local=False)
                lease.acquire()
                (folder / _SINCE).touch()
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            atexit.register(lease.release)
            _own[parent] = folder
        return _own[parent]


@contextmanager
def scratch_dir() -> Iterator[Path]:
    """A folder that is gone afterwards. It lies in the cache, since /tmp is often small."""
    scratch = tempfile.TemporaryDirectory(dir=hold_cache(), ignore_cleanup_errors=True)
    with scratch as folder, writing(folder):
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


def remove_stale_scratch() -> None:
    """Remove the scratch folders of killed processes. The caller holds the gate."""
    for folder in set((cache_dir() / SCRATCH).glob(f"{LEASE_PREFIX}*")) - set(live_leases()):
        shutil.rmtree(folder, ignore_errors=True)


def live_leases() -> dict[Path, float]:
    """Scratch folder -> start time, for each running process. The caller holds the gate."""
    from filelock import FileLock, Timeout

    live = {}
    for folder in (cache_dir() / SCRATCH).glob(f"{LEASE_PREFIX}*"):
        with suppress(FileNotFoundError, NotADirectoryError):  # its owner has just ended
            since = (folder / _SINCE).stat().st_mtime
            try:
                with FileLock(folder / _LEASE, timeout=0):
                    pass
            except Timeout:
                live[folder] = since
    return live
