"""Unpacking a tar that is handed over in pieces, as it is being written or inflated."""

import errno
import io
import os
import shutil
import stat
import tarfile
from pathlib import Path

from isal import isal_zlib

from jaxbake.files import link_or_copy
from jaxbake.oci.compression import DamagedStream
from jaxbake.runtime.local import members as kinds
from jaxbake.runtime.local.headers import BLOCK, read_header
from jaxbake.runtime.local.members import Member, RefusedMember, parent_of

_END = bytes(BLOCK)
_KINDS = {mark: kind for kind, mark in kinds.TAR_TYPES.items()}
_KINDS |= {tarfile.AREGTYPE: kinds.FILE, tarfile.CONTTYPE: kinds.FILE}


class Extractor:
    """Writes only into folders that it made itself, so no link is ever followed.

    Raises DamagedStream for what is no tar, and RefusedMember.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._root = f"{folder}/"
        self._members = {"": Member("", kinds.FOLDER, is_implied=True)}
        self._removed: set[str] = set()
        self._opaque: set[str] = set()
        self._header, self._wanted = bytearray(), BLOCK
        self._file: io.BufferedWriter | None = None
        self._current = self._members[""]
        self._content_left = self._to_skip = self._crc = self._count = 0
        self._has_ended = False

    def write(self, chunk: bytes) -> None:
        rest = memoryview(chunk)
        while rest and not self._has_ended:
            if self._file:
                piece = rest[: self._content_left]
                self._file.write(piece)
                self._crc = isal_zlib.crc32(piece, self._crc)
                self._content_left -= len(piece)
                if not self._content_left:
                    self._end_file(self._file)
            elif self._to_skip:
                piece = rest[: self._to_skip]
                self._to_skip -= len(piece)
            else:
                piece = rest[: self._wanted - len(self._header)]
                self._header += piece
                if len(self._header) == self._wanted:
                    self._read_header()
            rest = rest[len(piece) :]

    def finish(self) -> tuple[list[Member], bool]:
        """The members, each after its folder, and whether overlayfs can read the whiteouts."""
        if self._file or any(self._header):
            raise DamagedStream("it ends within a file")
        marked = [self._hide(path) for path in sorted(self._removed | self._opaque)]
        for member in self._members.values():
            if member.kind == kinds.FOLDER:
                self._set_mode_and_time(member)
        return [self._members[path] for path in sorted(self._members)], all(marked)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _read_header(self) -> None:
        if self._header == _END:
            self._has_ended = True
            return
        if isinstance(header := read_header(bytes(self._header)), int):
            self._wanted += header
            return
        self._header, self._wanted = bytearray(), BLOCK
        try:
            self._add(header)
        except (ValueError, OverflowError) as error:  # such as a NUL in a name
            raise RefusedMember(header.name, f"is malformed ({error})") from error
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENAMETOOLONG):
                raise
            why = f"does not suit the file system of the cache ({error.strerror})"
            raise RefusedMember(header.name, why) from error

    def _add(self, header: tarfile.TarInfo) -> None:
        kind, path = _KINDS.get(header.type), _inside(header.name, header.name)
        if kind is None or header.sparse is not None or header.size < 0:
            raise RefusedMember(path, "is a sparse file, or of no known type")
        size = header.size if kind == kinds.FILE else 0
        self._to_skip = size + -size % BLOCK
        if f"/{kinds.WHITEOUT_PREFIX}" in f"/{path}":
            self._note_whiteout(path)
            return
        self._count += 1
        xattrs = {
            key.removeprefix(kinds.XATTR_PREFIX): value
            for key, value in header.pax_headers.items()
            if key.startswith(kinds.XATTR_PREFIX)
        }
        member = Member(
            *(path, kind, header.mode & 0o7777, header.uid, header.gid, int(header.mtime), size),
            *(header.linkname, header.devmajor, header.devminor, xattrs, self._count),
        )
        self._make_folders(parent_of(path), path)
        earlier = self._members.get(path)
        if not (earlier and earlier.kind == kind == kinds.FOLDER):
            if earlier:
                self._remove(earlier)
            member = self._create(member)
        self._members[path] = member

    def _create(self, member: Member) -> Member:
        place = self._root + member.path
        if member.kind == kinds.FILE:
            self._current, self._content_left, self._crc = member, member.size, 0
            self._to_skip -= member.size
            self._file = open(place, "xb")  # noqa: PTH123, SIM115 - a Path takes longer than this
            if not member.size:
                self._end_file(self._file)
        elif member.kind == kinds.FOLDER:
            Path(place).mkdir()
        elif member.kind == kinds.SYMLINK:
            if not member.link:
                raise RefusedMember(member.path, "is a link to nothing")
            os.symlink(member.link, place)  # noqa: PTH211
            os.utime(place, (member.mtime, member.mtime), follow_symlinks=False)
        elif member.kind == kinds.FIFO:
            os.mkfifo(place)
            self._set_mode_and_time(member)
        elif member.kind == kinds.LOWER_LINK:
            return self._link(member._replace(link=_inside(member.link, member.path)))
        return member

    def _link(self, member: Member) -> Member:
        if (target := self._members.get(member.link)) is None:
            return member
        if target.kind == kinds.FOLDER:
            raise RefusedMember(member.path, "is a hard link to a folder")
        linked = target._replace(path=member.path)
        if target.kind != kinds.FILE:
            return self._create(linked) if target.kind != kinds.LOWER_LINK else linked
        link_or_copy(Path(self._root + target.path), Path(self._root + member.path))
        return linked

    def _end_file(self, file: io.BufferedWriter) -> None:
        member, self._file = self._current, None
        with file:
            file.flush()
            os.fchmod(file.fileno(), member.disk_mode)
            os.utime(file.fileno(), (member.mtime, member.mtime))
        self._members[member.path] = member._replace(crc=self._crc)

    def _set_mode_and_time(self, member: Member) -> None:
        os.chmod(self._root + member.path, member.disk_mode)  # noqa: PTH101
        os.utime(self._root + member.path, (member.mtime, member.mtime))

    def _make_folders(self, folder: str, wanted_by: str) -> None:
        missing = []
        while folder not in self._members:
            missing.append(folder)
            folder = parent_of(folder)
        if (kind := self._members[folder].kind) != kinds.FOLDER:
            raise RefusedMember(wanted_by, f"would be written through the {kind} {folder!r}")
        for path in reversed(missing):
            self._members[path] = self._create(Member(path, kinds.FOLDER, is_implied=True))

    def _remove(self, earlier: Member) -> None:
        """Of two members with one path, the later stays."""
        if not earlier.path:
            raise RefusedMember(".", "is not a folder")
        del self._members[earlier.path]
        if earlier.kind == kinds.FOLDER:
            shutil.rmtree(self._root + earlier.path)
            for path in [it for it in self._members if it.startswith(f"{earlier.path}/")]:
                del self._members[path]
        else:
            Path(self._root + earlier.path).unlink(missing_ok=True)
            self._removed.add(earlier.path)  # it has hidden what lay below

    def _note_whiteout(self, path: str) -> None:
        folder, _, name = path.rpartition("/")
        if f"/{kinds.WHITEOUT_PREFIX}" in f"/{folder}":  # the bookkeeping of AUFS
            return
        self._make_folders(folder, path)
        hidden = name.removeprefix(kinds.WHITEOUT_PREFIX)
        if name == kinds.OPAQUE_MARK:
            self._opaque.add(folder)
        elif hidden in ("", ".", ".."):
            raise RefusedMember(path, "would remove the folder that holds it")
        elif not hidden.startswith(kinds.WHITEOUT_PREFIX):
            self._removed.add(f"{folder}/{hidden}".lstrip("/"))

    def _hide(self, path: str) -> bool:
        """A whiteout concerns the layers below, wherever it stands in its own."""
        member, folder = self._members.get(path), self._members.get(parent_of(path))
        try:
            if member is None and folder and folder.kind == kinds.FOLDER:
                self._members[path] = Member(path, kinds.WHITEOUT)
                os.mknod(self._root + path, stat.S_IFCHR, 0)
            elif member and member.kind == kinds.FOLDER:
                self._members[path] = member._replace(is_opaque=True)
                os.setxattr(self._root + path, kinds.OPAQUE_XATTR, b"y")
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL):
                raise
            return False
        return True


def _inside(name: str, wanted_by: str) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if ".." in parts or (parts and name.startswith("/")):
        how = "lies" if name == wanted_by else f"is a hard link to {name!r}, which lies"
        raise RefusedMember(wanted_by, f"{how} outside the layer's folder")
    return "/".join(parts)
