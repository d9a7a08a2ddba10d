"""A container's file system as a layer that is the same from every engine, on every day."""

import re
import tarfile
from pathlib import Path, PurePosixPath

from jaxbake.oci.tar import EPOCH

_MOUNT_POINTS = ("etc/hostname", "etc/hosts", "etc/resolv.conf")
# What an engine puts into a container, and ldconfig's list of inodes.
_LEFT_OUT = re.compile(
    r"\.|\.dockerenv|(dev|proc|sys|run/secrets)/.*|run/(\.containerenv|secrets)|etc/mtab"
    r"|var/cache/ldconfig/aux-cache"
)
_CAPABILITY = "SCHILY.xattr.security.capability"


def write_root_layer(exported: Path, layer: Path) -> None:
    with tarfile.open(exported) as source, tarfile.open(layer, "w") as target:
        members = {_name(member.name): member for member in source}
        members |= {name: tarfile.TarInfo() for name in _MOUNT_POINTS}
        first_names: dict[str, str] = {}  # of the files with several hard links
        for name in sorted(name for name in members if not _LEFT_OUT.fullmatch(name)):
            holder = _name(members[name].linkname) if members[name].islnk() else name
            entry = _entry(name, members[holder])
            if (first := first_names.setdefault(holder, name)) != name:
                entry.type, entry.linkname, entry.size = tarfile.LNKTYPE, first, 0
            target.addfile(entry, source.extractfile(members[holder]) if entry.size else None)


def _entry(name: str, member: tarfile.TarInfo) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname, entry.size = member.type, member.linkname, member.size
    entry.mode, entry.uid, entry.gid, entry.mtime = member.mode, member.uid, member.gid, EPOCH
    entry.pax_headers = {key: it for key, it in member.pax_headers.items() if key == _CAPABILITY}
    return entry


def _name(path: str) -> str:
    return str(PurePosixPath(path.lstrip("/")))
