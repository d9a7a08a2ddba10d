"""Files on their way into a layer, and the tar that they become."""

import os
import tarfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from jaxbake.errors import CheckFailed
from jaxbake.oci.compression import DamagedStream, GzipWriter, read_chunks

# The time of every file and image: 2 January 1980, the first day that zip holds in every zone.
EPOCH = 315619200
PLAIN, EXECUTABLE = 0o644, 0o755


@dataclass(frozen=True)
class Deflated:
    """A file's content as a raw deflate stream."""

    chunks: Callable[[], Iterable[bytes]]
    crc: int


@dataclass(frozen=True)
class Entry:
    """Its content can be read only until the next entry of its source is asked for."""

    path: str  # in the image, absolute
    mode: int = PLAIN
    size: int = 0
    chunks: Callable[[], Iterable[bytes]] = tuple
    deflated: Deflated | None = None  # copied into the layer in place of `chunks`
    kind: bytes = tarfile.REGTYPE
    link: str = ""
    origin: str = "jaxbake"


def file_entry(path: str, content: bytes, mode: int = PLAIN) -> Entry:
    return Entry(path, mode, len(content), lambda: [content])


def folder_entries(folder: Path, path: str) -> Iterator[Entry]:
    """A folder of the host as `path`, with no trace of the host's owner, times or umask."""
    yield Entry(path, EXECUTABLE, kind=tarfile.DIRTYPE)
    for child in sorted(folder.iterdir(), key=lambda child: child.name):
        inside = f"{path}/{child.name}"
        if child.is_symlink():
            target = os.readlink(child)  # noqa: PTH115 - a Path would tidy the text
            yield Entry(inside, 0o777, kind=tarfile.SYMTYPE, link=target)
        elif child.is_dir():
            yield from folder_entries(child, inside)
        else:
            yield _host_file(child, inside)


def write_tar(entries: Iterable[Entry], writer: GzipWriter) -> None:
    """Of two files with one path the first stays: Docker refuses a layer that has both."""
    is_folder = {"/": True}
    for entry in entries:
        for folder in _new_folders(entry, is_folder):
            writer.write(_header(Entry(folder, EXECUTABLE, kind=tarfile.DIRTYPE)))
        if entry.path in is_folder:
            if is_folder[entry.path] != (entry.kind == tarfile.DIRTYPE):
                raise _file_and_folder(entry, entry.path)
            continue
        is_folder[entry.path] = entry.kind == tarfile.DIRTYPE
        writer.write(_header(entry))
        _write_content(entry, writer)
        writer.write(bytes(-entry.size % tarfile.BLOCKSIZE))
    writer.write(bytes(2 * tarfile.BLOCKSIZE))


def refused(origin: str, why: str) -> CheckFailed:
    return CheckFailed(
        f"{origin} cannot be installed: {why}.",
        "The file is the locked one, so it was made this way: lock another version of it.",
    )


def _host_file(file: Path, path: str) -> Entry:
    status = file.stat()
    mode = EXECUTABLE if status.st_mode & 0o100 else PLAIN
    return Entry(path, mode, status.st_size, lambda: read_chunks(file))


def _new_folders(entry: Entry, is_folder: dict[str, bool]) -> list[str]:
    if "/.wh." in entry.path:
        raise refused(entry.origin, f"in a layer, a name like {entry.path} deletes files")
    new = []
    folder = entry.path
    while (folder := folder.rpartition("/")[0] or "/") not in is_folder:
        new.append(folder)
    if not is_folder[folder]:
        raise _file_and_folder(entry, folder)
    is_folder.update(dict.fromkeys(new, True))
    return new[::-1]


def _file_and_folder(entry: Entry, path: str) -> CheckFailed:
    return refused(entry.origin, f"{path} would be both a file and a folder")


def _write_content(entry: Entry, writer: GzipWriter) -> None:
    end = writer.plain_size + entry.size
    try:
        if entry.deflated:
            writer.splice(entry.deflated.chunks(), entry.deflated.crc, entry.size)
        else:
            for chunk in entry.chunks():
                writer.write(chunk)
        if writer.plain_size != end:
            raise DamagedStream("its length is wrong")
    except DamagedStream as error:
        raise refused(entry.origin, f"{entry.path} is damaged ({error})") from error


def _header(entry: Entry) -> bytes:
    member = tarfile.TarInfo(entry.path.removeprefix("/"))
    member.type, member.mode, member.size = entry.kind, entry.mode, entry.size
    member.linkname, member.mtime = entry.link, EPOCH
    return member.tobuf(tarfile.PAX_FORMAT, "utf-8")
