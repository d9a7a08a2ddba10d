"""How large each kind of file may be, and reading one without passing that."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO, Self

from jaxbake.errors import BadInput

_MB = 1_000_000


class SizeLimit(int):
    """A number of bytes, and what to do about a file that has more."""

    way_out: str

    def __new__(cls, megabytes: int, way_out: str) -> Self:
        limit = super().__new__(cls, megabytes * _MB)
        limit.way_out = way_out
        return limit


MATRIX = SizeLimit(1, "Use `defaults` and lists to shorten it, or split it into several matrices.")
PASTE = SizeLimit(10, "Give only the package listing, nvidia-smi's output and the last errors.")
PROJECT = SizeLimit(20, "Name the project's lock or its list of requirements: none is so large.")
SETUP_FILE = SizeLimit(1, "Name a file that lists the project's requirements.")
LOCK = SizeLimit(5, "Restore it from version control, or delete it and run `jaxbake lock`.")
TEMPLATE = SizeLimit(1, "Keep large content in a file of its own, which the template copies.")
SETTINGS = SizeLimit(1, "Mend or move that file: no settings are so long.")
HOST_FILE = SizeLimit(16, "Check the setting that names that file.")
REPORT = SizeLimit(16, "Give the report alone, or the part of the log that holds it.")
RECEIPT = SizeLimit(8, "Give the output of `jaxbake verify --json` as it was printed.")
CATALOG = SizeLimit(34, "Name the catalog.json that `jaxbake catalog` wrote.")
RECORD = SizeLimit(34, "Delete it: it is damaged.")
METADATA = SizeLimit(16, "Pin another release of that package.")
LISTING = SizeLimit(64, "Check that the address is that of a package index.")
WORKFLOW = SizeLimit(1, "Delete it, and run `jaxbake init --update-ci`.")
OWN_WHEEL = SizeLimit(50, "Name the wheel of jaxbake itself.")


class TooLarge(BadInput):
    def __init__(self, name: str, limit: int) -> None:
        size = f"{limit:,} bytes" if limit % _MB else f"{limit // _MB} MB"
        super().__init__(
            f"{name} is over {size}, the limit for such a file.",
            limit.way_out if isinstance(limit, SizeLimit) else "Name a smaller file.",
        )


def read_limited(source: Path | IO[bytes], limit: int, name: str = "") -> bytes:
    """All of a file or a buffered stream, which may be endless. An OSError is the caller's."""
    if isinstance(source, Path):
        name = name or str(source)
        if source.stat().st_size > limit:
            raise TooLarge(name, limit)
        with source.open("rb") as file:
            return read_limited(file, limit, name)
    # One call: at a terminal, a second would wait for another Ctrl-D.
    return join_limited([source.read(limit + 1)], limit, name or "The input")


def read_record(path: Path) -> bytes:
    """A file that jaxbake can make again. One that is too large is damaged, and reads as empty."""
    try:
        return read_limited(path, RECORD)
    except TooLarge:
        return b""


def join_limited(chunks: Iterable[bytes], limit: int, name: str) -> bytes:
    """The same for what comes in parts, such as a download."""
    kept, size = [], 0
    for chunk in chunks:
        if (size := size + len(chunk)) > limit:
            raise TooLarge(name, limit)
        kept.append(chunk)
    return b"".join(kept)
