"""A job's changes as a layer that is the same from every runtime, on every day.

Runtimes differ in what they count as changed: a file that was only opened for writing, the folder
of a temporary file, a whole folder for one removal. So each member is held against the image.
"""

import hashlib
import io
import tarfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from jaxbake.assemble.base.root_layer import (
    LEFT_OUT,
    MOUNTED_FILES,
    MOUNTED_FOLDERS,
    plain_header,
    plain_name,
    write_members,
)

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"


@dataclass(frozen=True)
class _File:
    header: tarfile.TarInfo
    checksum: str | None  # None if it has no content, or that was not read

    @property
    def state(self) -> tuple[bytes, str | None]:
        return plain_header("", self.header).tobuf(), self.checksum


def write_changes_layer(changes: Path, below: Iterable[Iterable[bytes]], layer: Path) -> None:
    """`below` has the tars of the image that the job ran in, from the bottom up."""
    with tarfile.open(changes) as source:
        members = {plain_name(member.name): member for member in source}
        before: dict[str, _File] = {}
        for chunks in below:
            with tarfile.open(fileobj=io.BufferedReader(_Stream(chunks)), mode="r|") as lower:
                before = _applied(before, lower, members)
        after = _applied(before, source, members)

        new = filter(_ships, members.keys() & after.keys())
        names = {it for it in new if it not in before or before[it].state != after[it].state}
        for gone in map(PurePosixPath, filter(_ships, before.keys() - after.keys())):
            folder = after.get(str(gone.parent))
            if len(gone.parts) == 1 or (folder and folder.header.isdir()):
                names.add(whiteout := str(gone.with_name(_WHITEOUT + gone.name)))
                members[whiteout] = tarfile.TarInfo()
        folders = {folder for name in names for folder in _folders(name)} & after.keys()
        members |= {folder: after[folder].header for folder in folders}
        write_members(source, members, filter(_ships, names | folders), layer)


def _applied(
    files: Mapping[str, _File], layer: tarfile.TarFile, to_read: Collection[str]
) -> dict[str, _File]:
    added: dict[str, _File] = {}
    removed, emptied = set(), set()
    for member in layer:
        path = PurePosixPath(name := plain_name(member.name))
        if path.name == _OPAQUE:
            emptied.add(str(path.parent))
        elif path.name.startswith(_WHITEOUT):
            removed.add(str(path.with_name(path.name.removeprefix(_WHITEOUT))))
        elif member.islnk():
            target = plain_name(member.linkname)
            added[name] = added.get(target) or files.get(target) or _File(member, None)
        else:
            content: Any = member.isreg() and name in to_read and layer.extractfile(member)
            checksum = hashlib.file_digest(content, "sha256").hexdigest() if content else None
            added[name] = _File(member, checksum)
    emptied |= removed | {name for name, file in added.items() if not file.header.isdir()}
    kept = (name for name in files if name not in removed and emptied.isdisjoint(_folders(name)))
    return {name: files[name] for name in kept} | added


def _folders(name: str) -> Iterator[str]:
    while name := name.rpartition("/")[0]:
        yield name
    yield "."


def _ships(name: str) -> bool:
    return name not in (*MOUNTED_FILES, *MOUNTED_FOLDERS) and not LEFT_OUT.fullmatch(name)


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks, self._rest = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size
