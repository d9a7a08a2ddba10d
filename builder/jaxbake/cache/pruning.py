"""Measuring and pruning the cache, without harm to a build that is running."""

import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jaxbake.cache.leases import GATE, gate
from jaxbake.cache.stamps import BLOBS, DOWNLOADS, INDEX, STAMP, is_sound, stamp_of
from jaxbake.leftovers import sweep
from jaxbake.owner import LEASE_PREFIX, SCRATCH, live_leases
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
_STAMPED = (DOWNLOADS, BLOBS, INDEX)
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}(\.part)?(\.stamp)?|\.[0-9a-f-]+\.part")
_METADATA = re.compile(r"metadata/(conda|[\w.-]+-v\d+)/|pushed/[^/]+/[0-9a-f]{64}$")
_DAY = 86400


@dataclass(frozen=True)
class Stored:
    path: Path
    folder: str
    size: int
    used: float

    @property
    def kind(self) -> str:
        return _KINDS.get(self.folder, FOREIGN)


@dataclass(frozen=True)
class Pruned:
    freed: int
    in_use: int  # bytes that would have gone, were no other jaxbake running


def cache_sizes() -> dict[str, int]:
    sizes = dict.fromkeys(_KINDS.values(), 0)
    for entry in _stored():
        sizes[entry.kind] = sizes.get(entry.kind, 0) + entry.size
    return sizes


def prune_cache(keep_days: float | None = None, keep_bytes: int | None = None) -> Pruned:
    """Remove the least recently used entries until both limits hold; with no limit, all."""
    if not cache_dir().is_dir():
        return Pruned(0, 0)
    with gate():
        before = sum(cache_sizes().values())
        sweep()
        running_since = min(live_leases().values(), default=math.inf)
        own = [entry for entry in _stored() if entry.kind != FOREIGN and entry.folder != SCRATCH]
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
            entry.path.unlink(missing_ok=True)
            stamp_of(entry.path).unlink(missing_ok=True)
            left, freed = left - entry.size, freed + entry.size
    return Pruned(max(0, freed), in_use)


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


def _stored() -> Iterator[Stored]:
    """Every file in the cache's folder. JAXBAKE_CACHE may name one that holds other things."""
    for top in cache_dir().glob("*"):
        if top.name == GATE:
            continue
        found = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
        for path in found if top.is_dir() else [top]:
            if path.suffix == STAMP and path.with_suffix("").exists():
                continue  # it counts as part of its entry
            with suppress(FileNotFoundError):
                status = path.lstat()
                stamped = stamp_of(path).stat().st_mtime if stamp_of(path).exists() else 0
                folder = top.name if _is_own(top.name, path) else ""
                yield Stored(path, folder, status.st_size, max(status.st_mtime, stamped))


def _is_own(folder: str, path: Path) -> bool:
    if folder == SCRATCH:
        return str(path).startswith(str(cache_dir() / SCRATCH / LEASE_PREFIX))
    if folder in ("metadata", "pushed"):
        return bool(_METADATA.match(path.relative_to(cache_dir()).as_posix()))
    return folder not in _STAMPED or bool(_ENTRY_NAME.fullmatch(path.name))
