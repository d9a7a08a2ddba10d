"""What a layer's tar says of each path, much of which a single UID cannot put on disk."""

import gzip
import json
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from jaxbake.errors import BadInput

FILE, FOLDER, SYMLINK, FIFO = "file", "folder", "symlink", "fifo"
CHARACTER_DEVICE, BLOCK_DEVICE = "character device", "block device"
WHITEOUT = "whiteout"  # the path is removed from the layers below
LOWER_LINK = "lower link"  # a hard link to `link` in a layer below
WHITEOUT_PREFIX, OPAQUE_MARK = ".wh.", ".wh..wh..opq"
TAR_TYPES = {
    FILE: tarfile.REGTYPE,
    FOLDER: tarfile.DIRTYPE,
    SYMLINK: tarfile.SYMTYPE,
    FIFO: tarfile.FIFOTYPE,
    CHARACTER_DEVICE: tarfile.CHRTYPE,
    BLOCK_DEVICE: tarfile.BLKTYPE,
    LOWER_LINK: tarfile.LNKTYPE,
}
XATTR_PREFIX = "SCHILY.xattr."
OPAQUE_XATTR = "user.overlay.opaque"


class Member(NamedTuple):
    path: str  # as in usr/bin/env; the root is ""
    kind: str
    mode: int = 0o755  # with setuid, setgid and sticky
    uid: int = 0
    gid: int = 0
    mtime: int = 0
    size: int = 0
    link: str = ""
    major: int = 0
    minor: int = 0
    xattrs: Mapping[str, str] = {}
    inode: int = 0  # within one layer, hard links share it
    crc: int = 0  # of a file's content
    is_opaque: bool = False  # a folder that hides what the layers below have in it
    is_implied: bool = False  # a folder that the tar has only as part of other paths

    @property
    def disk_mode(self) -> int:
        """Nothing is setuid on disk, and its owner can read all and remove all."""
        return self.mode & 0o1777 | 0o700 if self.kind == FOLDER else self.mode & 0o777 | 0o400

    def header(self) -> tarfile.TarInfo:
        """For writing it to a tar again."""
        header = tarfile.TarInfo(self.path or ".")
        header.type, header.mode, header.size = TAR_TYPES[self.kind], self.mode, self.size
        header.uid, header.gid, header.mtime = self.uid, self.gid, self.mtime
        header.linkname, header.devmajor, header.devminor = self.link, self.major, self.minor
        header.pax_headers = {XATTR_PREFIX + name: value for name, value in self.xattrs.items()}
        return header


class RefusedMember(BadInput):
    def __init__(self, path: str, why: str) -> None:
        super().__init__(
            f"A layer of the image cannot be unpacked: {path!r} {why}.",
            "Use another image, or make that layer again with a standard builder.",
        )


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def write_listing(members: Iterable[Member], path: Path) -> None:
    """Gzip is there for its checksum."""
    path.write_bytes(gzip.compress(json.dumps(list(members)).encode(), 1, mtime=0))


def read_listing(path: Path) -> tuple[Member, ...]:
    return tuple(map(Member._make, json.loads(gzip.decompress(path.read_bytes()))))
