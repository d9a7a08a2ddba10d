"""The fingerprint that a SIF or squashfs file carries, which holds only while its files do.

A child image or an edited copy keeps the seal, so each file is compared with it. This guards
against mistakes and not against forgery: anyone can pass --fingerprint.
"""

from __future__ import annotations

import json
import os
import re
import stat
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterator

from verify.lockfile import IMAGE_FOLDER
from verify.mounts import Mounts

SEAL = f"{IMAGE_FOLDER}/seal.json"
# What Apptainer, Enroot and NVIDIA's hook write when they start a container.
_RUNTIMES_OWN = re.compile(
    r"/(dev|proc|sys|run|tmp|home|root|\.lock|var/(tmp|log|mail|cache/ldconfig))"
    r"|/etc/(\.?(passwd|group|g?shadow)[-.\w]*|\.pwd\.lock|host(s|name)|resolv\.conf|localtime"
    r"|rc\.local|ld\.so\.cache|ld\.so\.conf\.d/.*(nvcr|nvidia|compat).*)"
)
_CHUNK = 1 << 20


class BrokenSeal(Exception):
    pass


def sealed_fingerprint(root: str = "") -> str | None:
    """None if there is no seal. Raises BrokenSeal with the first difference."""
    try:
        seal = json.loads(Path(root + SEAL).read_bytes())
        fingerprint, files = str(seal["fingerprint"]), dict(seal["files"])
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BrokenSeal(f"{SEAL} is damaged") from error
    tree = _Tree(root, files)
    for path in tree.additions(""):
        raise BrokenSeal(f"{path} was added")
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        changes = list(filter(None, pool.map(tree.change, files)))
    if changes:
        raise BrokenSeal(changes[0])
    return fingerprint


class _Tree:
    def __init__(self, root: str, sealed: dict[str, object]) -> None:
        self._root, self._sealed = root, sealed
        self._mounts = Mounts()
        self._folders = {str(folder) for path in sealed for folder in Path(path).parents}
        self._passed_over: set[str] = set()
        # Enroot fills a new home folder, wherever the site has it.
        self._home = os.path.normpath(os.environ.get("HOME", "/"))

    def additions(self, folder: str) -> Iterator[str]:
        """Also notes what is not the image's, for `change`."""
        try:
            with os.scandir(f"{self._root}{folder}/") as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except PermissionError:
            self._passed_over.add(folder)
            return
        for entry in entries:
            path = f"{folder}/{entry.name}"
            if self._is_the_hosts(path):
                self._passed_over.add(path)
            elif entry.is_dir(follow_symlinks=False):
                yield from self.additions(path)
            elif path not in self._sealed and not self._may_be_added(path):
                yield path

    def change(self, path: str) -> str | None:
        places = (path, *map(str, Path(path).parents))
        if any(place in self._passed_over or _RUNTIMES_OWN.fullmatch(place) for place in places):
            return None
        try:
            return None if _describe(self._root + path) == self._sealed[path] else f"{path} differs"
        except PermissionError:
            return None  # such as the image's /etc/sudoers
        except OSError as error:
            return f"{path} cannot be read ({error.strerror})"

    def _is_the_hosts(self, path: str) -> bool:
        is_sealed = path in self._sealed or path in self._folders
        if is_sealed and f"{path}/".startswith("/opt/"):
            return False  # a mount over the stack makes it another stack
        if _RUNTIMES_OWN.fullmatch(path) or (path == self._home and not is_sealed):
            return True
        return self._is_mounted_in(self._root + path)

    def _may_be_added(self, path: str) -> bool:
        """Python writes bytecode in a writable container, and NVIDIA's hook links to the driver."""
        if path == SEAL or re.search(r"/__pycache__/[^/]+$", path):
            return True
        found = self._root + path
        return os.path.islink(found) and self._is_mounted_in(os.path.realpath(found))  # noqa: PTH114

    def _is_mounted_in(self, path: str) -> bool:
        return self._mounts.source(path) != self._mounts.source(self._root + SEAL)


def _describe(path: str) -> object:
    """As jaxbake writes it. Unpacking changes owners and their bits, so those are left out."""
    found = os.lstat(path)
    if stat.S_ISLNK(found.st_mode):
        return os.readlink(path)
    if not stat.S_ISREG(found.st_mode):
        return None
    crc = 0
    with Path(path).open("rb", buffering=0) as file:
        while chunk := file.read(_CHUNK):
            crc = zlib.crc32(chunk, crc)
    return [found.st_mode & 0o077, found.st_size, crc]
