"""When a cache entry was last used, and whether it has been touched since its hash was checked.

Both stand in a file beside the entry. Hashing a cell's gigabytes takes seconds, so it is done
again only when the entry's size, times or inode have moved.
"""

from contextlib import suppress
from pathlib import Path

from jaxbake.cache.leases import gate, hold_cache
from jaxbake.files import sha256_of, write_atomically
from jaxbake.limits import read_record

DOWNLOADS, BLOBS, INDEX = "downloads", "blobs", "index"  # the folders whose entries have stamps
UNPACKED, STORE = "unpacked-v1", "store-v1"  # another format gets another folder
STAMP = ".stamp"


def stamp_of(entry: Path) -> Path:
    return entry.with_name(entry.name + STAMP)


def keep(entry: Path) -> bool:
    """Whether the entry exists. If so, pruning leaves it for as long as this process runs."""
    hold_cache()
    with gate():
        if exists := entry.is_dir() if entry.parent.name == UNPACKED else entry.is_file():
            stamp_of(entry).touch()
    return exists


def is_sound(entry: Path, thorough: bool = False) -> bool:
    """Whether the entry exists and has the SHA-256 in its name. Protects it from pruning."""
    if not keep(entry):
        return False
    with suppress(FileNotFoundError):
        state = _state(entry)
        if not thorough and read_record(stamp_of(entry)) == state:
            return True
        sound = sha256_of(entry) == entry.name
        write_atomically(stamp_of(entry), state if sound else b"")
        return sound
    return False


def admit(finished: Path, entry: Path) -> None:
    """Move a file that is known to have the hash in `entry`'s name into the cache."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    finished.replace(entry)
    restamp(entry)


def restamp(entry: Path) -> None:
    """For an entry that is known to be sound. Making a hard link to it moves one of its times."""
    write_atomically(stamp_of(entry), _state(entry))


def _state(entry: Path) -> bytes:
    status = entry.stat()
    return f"{status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}".encode()
