"""Tars as streams, so that gigabytes are not copied on their way to a layer, a file or a daemon."""

import os
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from jaxbake.oci.compression import DamagedStream, read_chunks

# The time of every file and image: 2 January 1980, the first day that zip holds in every zone.
EPOCH = 315619200
PLAIN, EXECUTABLE = 0o644, 0o755

Files = Mapping[str, bytes | Path]  # path in the tar -> content, or the host's file that has it


@dataclass(frozen=True)
class Deflated:
    """A file's content as a raw deflate stream."""

    chunks: Callable[[], Iterable[bytes]]
    crc: int


@dataclass(frozen=True)
class TarEntry:
    """A member of a tar. Its content can be read only until its source yields the next entry."""

    path: str
    mode: int = PLAIN
    size: int = 0
    chunks: Callable[[], Iterable[bytes]] = tuple
    deflated: Deflated | None = None  # can be copied into a gzip stream in place of `chunks`
    kind: bytes = tarfile.REGTYPE
    link: str = ""
    origin: str = "jaxbake"


class DamagedEntry(DamagedStream):
    def __init__(self, entry: TarEntry, why: object) -> None:
        super().__init__(f"{entry.path} is damaged ({why})")
        self.origin = entry.origin


def file_entry(path: str, content: bytes | Path, mode: int = PLAIN) -> TarEntry:
    if isinstance(content, bytes):
        return TarEntry(path, mode, len(content), lambda: [content])
    return TarEntry(path, mode, content.stat().st_size, lambda: read_chunks(content))


def file_entries(files: Files) -> list[TarEntry]:
    return [file_entry(path, content) for path, content in files.items()]


def link_entry(path: str, target: str) -> TarEntry:
    return TarEntry(path, 0o777, kind=tarfile.SYMTYPE, link=target)


def folder_entries(folder: Path, path: str) -> Iterator[TarEntry]:
    """A folder of the host as `path`, with no trace of the host's owner, times or umask."""
    yield TarEntry(path, EXECUTABLE, kind=tarfile.DIRTYPE)
    for child in sorted(folder.iterdir(), key=lambda child: child.name):
        inside = f"{path}/{child.name}"
        if child.is_symlink():
            yield link_entry(inside, os.readlink(child))  # noqa: PTH115 - a Path would tidy it
        elif child.is_dir():
            yield from folder_entries(child, inside)
        else:
            yield file_entry(inside, child, EXECUTABLE if child.stat().st_mode & 0o100 else PLAIN)


def stream_tar(
    entries: Iterable[TarEntry], splice: Callable[[Iterable[bytes], int, int], None] | None = None
) -> Iterator[bytes]:
    """With `splice`, deflated content is passed to it, with its CRC and size, and not yielded."""
    for entry in entries:
        header = tarfile.TarInfo(entry.path.removeprefix("/"))
        header.type, header.mode, header.size = entry.kind, entry.mode, entry.size
        header.linkname, header.mtime = entry.link, EPOCH
        yield header.tobuf(tarfile.PAX_FORMAT, "utf-8")
        try:
            if splice and entry.deflated:
                splice(entry.deflated.chunks(), entry.deflated.crc, entry.size)
            else:
                yield from _exactly(entry.size, entry.chunks())
        except DamagedStream as error:
            raise DamagedEntry(entry, error) from error
        if padding := -entry.size % tarfile.BLOCKSIZE:  # an empty chunk would end an HTTP body
            yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _exactly(size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    for chunk in filter(None, chunks):
        size -= len(chunk)
        yield chunk
    if size:
        raise DamagedStream("its length is wrong")
