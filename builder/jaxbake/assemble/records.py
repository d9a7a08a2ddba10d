"""Which image each lock was last built into. Labels cannot say: child images inherit them."""

import hashlib
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from jaxbake.files import write_atomically
from jaxbake.formats import json_text
from jaxbake.limits import read_record
from jaxbake.lock.model import Lock
from jaxbake.matrix import Cell
from jaxbake.oci.manifest import digest_of
from jaxbake.places import state_dir
from jaxbake.runtime.errors import IncompleteImage
from jaxbake.runtime.model import ImageStore, StoredImage
from jaxbake.runtime.names import RuntimeName
from jaxbake.spec.labels import lock_checksum

_EARLIER = "earlier"  # the suffix of a record that a later build has replaced


class BuildRecord(BaseModel, frozen=True):
    version: Literal[1] = 1
    base: str  # as it was asked for
    inputs: str  # a checksum of all that went in
    image_id: str


def save_record(
    store: ImageStore, lock: Lock, record: BuildRecord, cell: Cell | None = None
) -> None:
    """The one that it replaces is set aside, so that its image is still known as jaxbake's."""
    name = hashlib.sha256(record.base.encode()).hexdigest()[:16]
    path = _folder(lock, cell) / _subfolder(store) / f"{name}.json"
    for earlier, built in _read([path]):
        if earlier.image_id != record.image_id:
            aside = path.with_name(f"{digest_of(earlier.image_id.encode())[-16:]}.{_EARLIER}")
            write_atomically(aside, earlier.model_dump_json(indent=2).encode())
            os.utime(aside, (built, built))
    write_atomically(path, record.model_dump_json(indent=2).encode())


def was_built(lock: Lock, cell: Cell | None = None) -> bool:
    return _folder(lock, cell).is_dir()


def last_built(lock: Lock, cell: Cell | None = None) -> float:
    return max((path.stat().st_mtime for path in _folder(lock, cell).rglob("*.json")), default=0)


def built_images(
    store: ImageStore, lock: Lock, cell: Cell | None = None
) -> list[tuple[BuildRecord, StoredImage]]:
    """The builds of this lock that the store still has, one for each base, newest first."""
    records = _read((_folder(lock, cell) / _subfolder(store)).glob("*.json"))
    return [(it, image) for it, _ in records if (image := _find(store, it.image_id))]


def all_builds(store: ImageStore) -> list[tuple[BuildRecord, float, StoredImage]]:
    """Each built image that the store still has, with the time of its last build, newest first."""
    last = {it.image_id: (it, built) for it, built in reversed(_read(_all_records(store)))}
    ordered = sorted(last.values(), key=lambda each: -each[1])
    return [(it, built, image) for it, built in ordered if (image := _find(store, it.image_id))]


def build_time(store: ImageStore, image: StoredImage) -> float:
    """When a build last gave this image. Now, if none is known."""
    records = _read(_all_records(store))
    return next((built for it, built in records if it.image_id == image.id), time.time())


def forget_build(store: ImageStore, image_id: str) -> None:
    """A lock's last record stays: another daemon may have the same image."""
    for path in _all_records(store):
        if path.suffix != ".json" and any(it.image_id == image_id for it, _ in _read([path])):
            path.unlink(missing_ok=True)


def _all_records(store: ImageStore) -> list[Path]:
    patterns = [Path("*", _subfolder(store), f"*.{suffix}") for suffix in ("json", _EARLIER)]
    return [path for each in patterns for path in (state_dir() / "builds").glob(str(each))]


def _read(paths: Iterable[Path]) -> list[tuple[BuildRecord, float]]:
    """With their times, newest first. Building again mends a damaged one."""
    records = []
    for path in paths:
        with suppress(ValueError, FileNotFoundError):
            record = BuildRecord.model_validate_json(json_text(read_record(path)))
            records.append((record, path.stat().st_mtime))
    return sorted(records, key=lambda each: -each[1])


def _find(store: ImageStore, image_id: str) -> StoredImage | None:
    with suppress(IncompleteImage):  # building again makes a new one
        return store.find(image_id)
    return None


def _folder(lock: Lock, cell: Cell | None) -> Path:
    """Projects that have the same lock share a plain stack, and never an application."""
    name = lock_checksum(lock)
    if cell and cell.adds_to_stack:
        places = [os.path.realpath(cell.folder / each) for each in ("", cell.source or "")]
        name = hashlib.sha256(ascii([name, places]).encode()).hexdigest()
    return state_dir() / "builds" / name


def _subfolder(store: ImageStore) -> str:
    """Docker's records lie where they did before there were other runtimes."""
    return "" if store.name == RuntimeName.DOCKER else store.name
