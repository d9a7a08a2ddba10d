"""Which image each lock was last built into. Labels cannot say: child images inherit them."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from jaxbake.files import write_atomically
from jaxbake.formats import json_text
from jaxbake.limits import read_record
from jaxbake.lock.model import Lock
from jaxbake.places import state_dir
from jaxbake.runtime.errors import IncompleteImage
from jaxbake.runtime.model import ImageStore, StoredImage
from jaxbake.spec.labels import lock_checksum


class BuildRecord(BaseModel, frozen=True):
    version: Literal[1] = 1
    base: str  # as it was asked for
    inputs: str  # a checksum of all that went in
    image_id: str


def save_record(lock: Lock, record: BuildRecord) -> None:
    name = hashlib.sha256(record.base.encode()).hexdigest()[:16]
    write_atomically(_folder(lock) / f"{name}.json", record.model_dump_json(indent=2).encode())


def was_built(lock: Lock) -> bool:
    return _folder(lock).is_dir()


def last_built(lock: Lock) -> float:
    return max((path.stat().st_mtime for path in _folder(lock).rglob("*.json")), default=0)


def built_images(store: ImageStore, lock: Lock) -> list[tuple[BuildRecord, StoredImage]]:
    """The builds of this lock that the store still has, one for each base, newest first."""
    built = []
    for path in sorted(_folder(lock).glob("*.json"), key=lambda path: -path.stat().st_mtime):
        with suppress(ValueError, IncompleteImage):  # building again makes a new one
            record = BuildRecord.model_validate_json(json_text(read_record(path)))
            if image := store.find(record.image_id):
                built.append((record, image))
    return built


def _folder(lock: Lock) -> Path:
    return state_dir() / "builds" / lock_checksum(lock)
