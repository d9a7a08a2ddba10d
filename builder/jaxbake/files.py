"""Writing files so that nobody sees half of one, and no failure leaves one."""

import hashlib
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxbake.leases import hold_cache
from jaxbake.places import cache_dir


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
