"""A container's file system as a layer that is the same from every runtime, on every day."""

import re
import tarfile
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from jaxbake.oci.tar import EPOCH

MOUNTED_FILES = ("etc/hostname", "etc/hosts", "etc/resolv.conf")
MOUNTED_FOLDERS = ("dev", "proc", "sys")
# What a runtime puts into a container, ldconfig's list of inodes, and dash's copy of a link that it
# has just deleted, which only fuse-overlayfs still shows.
LEFT_OUT = re.compile(
    r"\.|\.dockerenv|(dev|proc|sys|run/secrets)/.*|run/(\.containerenv|secrets)|etc/mtab"
    r"|var/cache/ldconfig/aux-cache|\.singularity\.d(/.*)?|usr/bin/sh\.distrib"
)
_CAPABILITY = "SCHILY.xattr.security.capability"


def write_root_layer(exported: Path, layer: Path) -> None:
    folder = tarfile.TarInfo()
    folder.type, folder.mode = tarfile.DIRTYPE, 0o755
    with tarfile.open(exported) as source:
        members = {plain_name(member.name): member for member in source}
        members |= dict.fromkeys(MOUNTED_FILES, tarfile.TarInfo())
        members |= dict.fromkeys(MOUNTED_FOLDERS, folder)
        names = [name for name in members if not LEFT_OUT.fullmatch(name)]
        write_members(source, members, names, layer)


def write_members(
    source: tarfile.TarFile,
    members: Mapping[str, tarfile.TarInfo],
    names: Iterable[str],
    layer: Path,
) -> None:
    """Those of these names, in one order and with one time."""
    with tarfile.open(layer, "w") as target:
        first_names: dict[str, str] = {}  # of the files with several hard links
        for name in sorted(names):
            holder = plain_name(members[name].linkname) if members[name].islnk() else name
            entry = plain_header(name, members[holder])
            if (first := first_names.setdefault(holder, name)) != name:
                entry.type, entry.linkname, entry.size = tarfile.LNKTYPE, first, 0
            target.addfile(entry, source.extractfile(members[holder]) if entry.size else None)


def plain_header(name: str, member: tarfile.TarInfo) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname, entry.size = member.type, member.linkname, member.size
    entry.mode = 0o777 if member.issym() else member.mode & 0o7777
    entry.uid, entry.gid, entry.mtime = member.uid, member.gid, EPOCH
    entry.devmajor, entry.devminor = member.devmajor, member.devminor
    entry.pax_headers = {key: it for key, it in member.pax_headers.items() if key == _CAPABILITY}
    return entry


def plain_name(path: str) -> str:
    return str(PurePosixPath(path.lstrip("/")))
