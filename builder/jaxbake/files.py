"""Writing files so that nobody sees half of one, and no failure leaves one."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from jaxbake.errors import writing
from jaxbake.leftovers import scratch_path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_path(path.parent)
    try:
        with writing(path):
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
