"""Writing entries as a layer that every runtime accepts."""

import tarfile
from collections.abc import Iterable, Iterator

from jaxbake.errors import CheckFailed
from jaxbake.oci.compression import GzipWriter
from jaxbake.oci.tar import EXECUTABLE, DamagedEntry, TarEntry, stream_tar


def write_tar(entries: Iterable[TarEntry], writer: GzipWriter) -> None:
    try:
        for chunk in stream_tar(_with_folders(entries), writer.splice):
            writer.write(chunk)
    except DamagedEntry as error:
        raise refused(error.origin, str(error)) from error


def refused(origin: str, why: str) -> CheckFailed:
    return CheckFailed(
        f"{origin} cannot be installed: {why}.",
        "The file is the locked one, so it was made this way: lock another version of it.",
    )


def _with_folders(entries: Iterable[TarEntry]) -> Iterator[TarEntry]:
    """Of two files with one path the first stays: Docker refuses a layer that has both."""
    is_folder = {"/": True}
    for entry in entries:
        for folder in _new_folders(entry, is_folder):
            yield TarEntry(folder, EXECUTABLE, kind=tarfile.DIRTYPE)
        if entry.path not in is_folder:
            is_folder[entry.path] = entry.kind == tarfile.DIRTYPE
            yield entry
        elif is_folder[entry.path] != (entry.kind == tarfile.DIRTYPE):
            raise _file_and_folder(entry, entry.path)


def _new_folders(entry: TarEntry, is_folder: dict[str, bool]) -> list[str]:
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


def _file_and_folder(entry: TarEntry, path: str) -> CheckFailed:
    return refused(entry.origin, f"{path} would be both a file and a folder")
