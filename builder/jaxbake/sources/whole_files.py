"""Files that planning must read whole. They go into the download cache, where `build` looks."""

import hashlib
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from jaxbake.cache.leases import scratch_dir
from jaxbake.cache.memo import Once
from jaxbake.cache.stamps import DOWNLOADS, admit, is_sound
from jaxbake.net.addresses import local_path
from jaxbake.net.answers import can_start, wrong_answer
from jaxbake.net.http import fetch, require_success
from jaxbake.places import cache_dir
from jaxbake.sources.listing import Link

if TYPE_CHECKING:
    import httpx

AS_STORED = {"Accept-Encoding": "identity"}
IF_DAMAGED = "If it lasts, the file is damaged: replace or remove it at that source."
DAMAGE = (OSError, zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError)


class WholeFiles:
    def __init__(self, connect: Callable[[], "httpx.Client"]) -> None:
        self._connect = connect
        self._paths: Once[Path] = Once()

    @property
    def client(self) -> "httpx.Client":
        return self._connect()

    def path(self, link: Link) -> Path:
        """A local file where it lies, and any other under its hash."""
        return local_path(link.url) or self._paths.get(link.url, lambda: self._obtain(link))

    def _obtain(self, link: Link) -> Path:
        if link.sha256 and is_sound(kept := cache_dir() / DOWNLOADS / link.sha256):
            return kept
        with scratch_dir() as folder:
            spool = folder / "download"
            sha256 = fetch(self.client, link.url, partial(_save, link, spool), AS_STORED)
            admit(spool, kept := cache_dir() / DOWNLOADS / sha256)
        return kept


def _save(link: Link, spool: Path, response: "httpx.Response") -> str:
    require_success(response, link.url)
    digest = hashlib.sha256()
    with spool.open("wb") as file:
        for chunk in response.iter_bytes():
            digest.update(chunk)
            file.write(chunk)
    if digest.hexdigest() != link.sha256 and not _is_whole_archive(link.file, spool):
        raise wrong_answer(link.url, "the whole of that file", IF_DAMAGED)
    return digest.hexdigest()


def _is_whole_archive(name: str, path: Path) -> bool:
    """Else the lock would get the hash of a maintenance page, or of half a wheel."""
    try:
        with path.open("rb") as file:
            if not can_start(name, file.read(4)):
                return False
        if ".tar." not in name[-9:]:
            return zipfile.is_zipfile(path)  # its directory is at the end
        with tarfile.open(path) as archive:
            while archive.fileobj and archive.fileobj.read(1 << 20):
                pass  # the checksum is at the end
        return True
    except DAMAGE:
        return False
