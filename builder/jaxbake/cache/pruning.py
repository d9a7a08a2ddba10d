"""Measuring and pruning the cache, without harm to a build that is running."""

import math
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jaxbake.cache.leases import GATE, gate, other_leases
from jaxbake.cache.stamps import BLOBS, DOWNLOADS, INDEX, STAMP, STORE, UNPACKED, is_sound, stamp_of
from jaxbake.leftovers import sweep
from jaxbake.owner import LEASE_PREFIX, SCRATCH, live_leases, remove_path
from jaxbake.places import cache_dir

FOREIGN = "not jaxbake's"
_KINDS = {
    DOWNLOADS: "downloads",
    BLOBS: "layers",
    INDEX: "layers",
    "metadata": "metadata",
    "pushed": "metadata",
    SCRATCH: "scratch",
    "mutexes": "scratch",
}
_OWN_STORE_KINDS = {STORE: "images", UNPACKED: "unpacked"}  # shown only where there are any
_STAMPED = (DOWNLOADS, BLOBS, INDEX, UNPACKED)
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}(\.part)?(\.stamp)?|\.[0-9a-f-]+\.part")
_METADATA = re.compile(r"metadata/(conda|[\w.-]+-v\d+)/|pushed/[^/]+/[0-9a-f]{64}$")
_DAY = 86400


@dataclass(frozen=True)
class Stored:
    path: Path
    folder: str
    size: int
    used: float
    is_shared: bool = False  # a hard link to a file that is counted elsewhere

    @property
    def kind(self) -> str:
        return (_KINDS | _OWN_STORE_KINDS).get(self.folder, FOREIGN)


@dataclass(frozen=True)
class Pruned:
    freed: int
    in_use: int  # bytes that would have gone, were no other jaxbake running


def cache_sizes() -> dict[str, int]:
    sizes = dict.fromkeys(_KINDS.values(), 0)
    for entry in _stored():
        sizes[entry.kind] = sizes.get(entry.kind, 0) + entry.size
    return sizes


def prune_cache(
    keep_days: float | None = None, keep_bytes: int | None = None, spares_own: bool = True
) -> Pruned:
    """Remove the least recently used entries until both limits hold; with no limit, all.

    The store's images stay, and do not count. `spares_own`: so does what this process has used.
    """
    if not cache_dir().is_dir():
        return Pruned(0, 0)
    with gate():
        before = sum(cache_sizes().values())
        sweep()
        running_since = min(
            (live_leases() if spares_own else other_leases()).values(), default=math.inf
        )
        own = [entry for entry in _stored() if _may_go(entry)]
        left, in_use = sum(entry.size for entry in own), 0
        freed = before - sum(cache_sizes().values())
        oldest = -math.inf if keep_days is None else time.time() - keep_days * _DAY
        most = keep_bytes if keep_bytes is not None else -1 if keep_days is None else math.inf
        for entry in sorted(own, key=lambda entry: entry.used):
            if entry.used >= oldest and left <= most:
                break
            # Only stamped entries show when they are read.
            last_use = entry.used if entry.folder in _STAMPED else time.time()
            if last_use >= running_since:
                in_use += entry.size
                continue
            _remove(entry.path)
            left, freed = left - entry.size, freed + entry.size
    return Pruned(max(0, freed), in_use)


def evict(entries: Iterable[Path]) -> None:
    """Remove these stamped entries, unless another run may be using them."""
    with gate():
        running_since = min(other_leases().values(), default=math.inf)
        for entry in entries:
            if _last_stamped(entry) < running_since:
                _remove(entry)


def remove_damaged() -> list[Path]:
    """Hash every download and blob, whatever its stamp says, and remove the wrong ones."""
    named_by_hash = [
        entry.path
        for entry in _stored()
        if entry.folder in (DOWNLOADS, BLOBS) and not entry.path.suffix
    ]
    damaged = [path for path in named_by_hash if not is_sound(path, thorough=True)]
    for path in damaged:
        path.unlink(missing_ok=True)
    return damaged


def _may_go(entry: Stored) -> bool:
    return entry.kind != FOREIGN and entry.folder not in (SCRATCH, STORE) and not entry.is_shared


def _remove(entry: Path) -> None:
    stamp_of(entry).unlink(missing_ok=True)  # first: without it, half a folder reads as damaged
    if entry.is_dir():
        remove_path(entry)
    entry.unlink(missing_ok=True)


def _stored() -> Iterator[Stored]:
    """Every entry in the cache's folder. JAXBAKE_CACHE may name one that holds other things."""
    counted: set[tuple[int, int]] = set()

    def size_of(status: os.stat_result) -> int:
        if (inode := (status.st_dev, status.st_ino)) in counted:
            return 0
        counted.add(inode)
        return status.st_size

    for top in sorted(cache_dir().glob("*"), key=lambda top: top.name not in _OWN_STORE_KINDS):
        for path in top.glob("*") if top.name == UNPACKED else _files(top):
            if top.name == GATE or (path.suffix == STAMP and path.with_suffix("").exists()):
                continue  # a stamp counts as part of its entry
            with suppress(FileNotFoundError):
                status = path.lstat()
                size = sum(size_of(file.lstat()) for file in _files(path))
                folder = top.name if _is_own(top.name, path) else ""
                used = max(status.st_mtime, _last_stamped(path))
                yield Stored(path, folder, size, used, folder == BLOBS and size < status.st_size)


def _files(path: Path) -> Iterable[Path]:
    found = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return found if path.is_dir() else [path]


def _last_stamped(entry: Path) -> float:
    with suppress(FileNotFoundError):
        return stamp_of(entry).stat().st_mtime
    return 0


def _is_own(folder: str, path: Path) -> bool:
    if folder == SCRATCH:
        return str(path).startswith(str(cache_dir() / SCRATCH / LEASE_PREFIX))
    if folder in ("metadata", "pushed"):
        return bool(_METADATA.match(path.relative_to(cache_dir()).as_posix()))
    return folder not in _STAMPED or bool(_ENTRY_NAME.fullmatch(path.name))
