"""The download cache: each locked file once, under its hash."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import httpx

from jaxbake.errors import OutsideTrouble
from jaxbake.files import exclusive, sha256_of
from jaxbake.lock import Lock
from jaxbake.lock.model import CondaPackage, LockedFile, Wheel
from jaxbake.matrix import Cell
from jaxbake.places import cache_dir
from jaxbake.progress import Advance, Progress
from jaxbake.sources import conda_url, http_client, locate_wheels, redact

_SIDE_BY_SIDE = 4
_PAUSES = (0, 0.5, 2, 4)  # seconds before each try
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_CHUNK = 1 << 20


class _Abandoned(Exception):
    """Another download failed, or the user interrupted."""


def cached_path(file: LockedFile) -> Path:
    return cache_dir() / "downloads" / file.sha256


def locked_wheels(lock: Lock) -> list[Wheel]:
    return list({w.sha256: w for env in lock.environments for w in env.wheels}.values())


def missing_files(lock: Lock) -> list[LockedFile]:
    """The files that the cache lacks. A damaged entry counts as lacking."""
    files: list[LockedFile] = [*lock.python.packages, *locked_wheels(lock)]
    with ThreadPoolExecutor(_SIDE_BY_SIDE) as pool:
        return [file for file, ok in zip(files, pool.map(_is_cached, files), strict=True) if not ok]


def download(files: list[LockedFile], cell: Cell, progress: Progress) -> None:
    if not files:
        return
    total = sum(file.size for file in files)
    with progress.step("Downloading", total) as advance:
        urls = {file.sha256: conda_url(file) for file in files if isinstance(file, CondaPackage)}
        urls |= locate_wheels([file for file in files if isinstance(file, Wheel)], cell)
        stop = threading.Event()
        with http_client() as client, ThreadPoolExecutor(_SIDE_BY_SIDE) as pool:
            try:
                jobs = [
                    pool.submit(_Download(file, urls[file.sha256], client, advance, stop).run)
                    for file in sorted(files, key=lambda file: -file.size)
                ]
                for job in as_completed(jobs):
                    job.result()
            finally:
                stop.set()


def _is_cached(file: LockedFile) -> bool:
    return cached_path(file).is_file() and sha256_of(cached_path(file)) == file.sha256


class _Download:
    def __init__(
        self,
        file: LockedFile,
        url: str,
        client: httpx.Client,
        advance: Advance,
        stop: threading.Event,
    ) -> None:
        self.file, self.url, self.client = file, url, client
        self.advance, self.stop = advance, stop
        self.part = cached_path(file).with_suffix(".part")
        self.received = 0

    def run(self) -> None:
        with exclusive(self.file.sha256):
            if _is_cached(self.file):  # another build got it meanwhile
                self.advance(self.file.size)
                return
            self.part.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._fetch_with_retries()
                if sha256_of(self.part) != self.file.sha256:
                    raise self._wrong_content()
                self.part.replace(cached_path(self.file))
            finally:
                self.part.unlink(missing_ok=True)

    def _fetch_with_retries(self) -> None:
        for pause in _PAUSES:
            if self.stop.wait(pause):
                raise _Abandoned
            try:
                return self._fetch()
            except httpx.HTTPStatusError as error:
                status = error.response.status_code
                if status not in _PASSING_STATUSES:
                    raise self._refused(status) from error
                reason = f"HTTP {status}"
            except httpx.HTTPError as error:
                reason = redact(str(error)) or type(error).__name__
        raise OutsideTrouble(
            f"Could not download {self.file.file} from {urlsplit(self.url).hostname}: {reason}.",
            "Check the network, proxy and CA settings, then try again: finished files are kept.",
        )

    def _fetch(self) -> None:
        if self.url.startswith("file:"):
            return self._store(_read(Path(url2pathname(urlsplit(self.url).path))), resume=False)
        headers = {"Accept-Encoding": "identity"}
        if self.received:
            headers["Range"] = f"bytes={self.received}-"
        with self.client.stream("GET", self.url, headers=headers) as response:
            response.raise_for_status()
            return self._store(response.iter_bytes(), resume=response.status_code == 206)

    def _store(self, chunks: Iterable[bytes], resume: bool) -> None:
        if not resume:
            self.advance(-self.received)
            self.received = 0
        with self.part.open("ab" if resume else "wb", buffering=_CHUNK) as part:
            for chunk in chunks:
                if self.stop.is_set():
                    raise _Abandoned
                self.received += part.write(chunk)
                self.advance(len(chunk))
                if self.received > self.file.size:
                    raise self._wrong_content()

    def _wrong_content(self) -> OutsideTrouble:
        return OutsideTrouble(
            f"{self.file.file} from {redact(self.url)} does not have the hash in the lock.",
            "A mirror or proxy may have altered it. If the file was replaced on purpose, "
            "run `jaxbake lock --upgrade`.",
        )

    def _refused(self, status: int) -> OutsideTrouble:
        host = urlsplit(self.url).hostname
        if status in (404, 410):
            return OutsideTrouble(
                f"{host} no longer has the locked file {self.file.file}.",
                "Run `jaxbake lock --upgrade` to lock one that it has.",
            )
        return OutsideTrouble(
            f"{host} refused {self.file.file} with HTTP {status}.",
            "Check your credentials for it, in netrc or in the index's URL.",
        )


def _read(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(_CHUNK), b"")
