"""The download cache: each locked file once, under its hash."""

import hashlib
import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from jaxbake.assemble.tally import Tally
from jaxbake.cache.scratch import exclusive
from jaxbake.cache.stamps import DOWNLOADS, admit, is_sound, keep, stamp_of
from jaxbake.errors import OutsideTrouble
from jaxbake.lock.locate import conda_url, locate_wheels
from jaxbake.lock.model import CondaPackage, Lock, LockedFile, Wheel
from jaxbake.matrix import Cell
from jaxbake.net.addresses import local_path, redact
from jaxbake.net.http import PASSING_STATUSES, http_client
from jaxbake.oci.compression import read_chunks
from jaxbake.pins.reading import own_addresses
from jaxbake.places import cache_dir
from jaxbake.progress import Advance, Progress

_SIDE_BY_SIDE = 4
_PAUSES = (0.5, 2, 4)  # seconds before each further try that follows one with no progress


class Abandoned(Exception):
    """Other work failed, or the user interrupted."""


def cached_path(file: LockedFile) -> Path:
    return cache_dir() / DOWNLOADS / file.sha256


def locked_wheels(lock: Lock) -> list[Wheel]:
    return list({w.sha256: w for env in lock.environments for w in env.files}.values())


def missing_files(files: Iterable[LockedFile]) -> list[LockedFile]:
    """Those that the cache lacks, in the same order. A damaged entry counts as lacking."""
    distinct = list({file.sha256: file for file in files}.values())
    with ThreadPoolExecutor(_SIDE_BY_SIDE) as pool:
        sound = list(pool.map(is_sound, map(cached_path, distinct)))
    return [file for file, ok in zip(distinct, sound, strict=True) if not ok]


def download(files: list[LockedFile], cell: Cell, progress: Progress) -> None:
    if files:
        largest_first = sorted(files, key=lambda file: -file.size)
        with (
            Downloads(largest_first, cell, threading.Event()) as downloads,
            downloads.done.shown(progress, "Downloading"),
        ):
            for job in as_completed(downloads.jobs):
                job.result()


class Downloads:
    """Fetches files in the background, in their order. With none, it touches no network."""

    def __init__(self, files: list[LockedFile], cell: Cell, stop: threading.Event) -> None:
        self.done = Tally(sum(file.size for file in files))
        self._stop = stop
        self._jobs: dict[str, Future[None]] = {}
        self._pool = ThreadPoolExecutor(_SIDE_BY_SIDE)
        urls = {file.sha256: conda_url(file) for file in files if isinstance(file, CondaPackage)}
        wheels = [file for file in files if isinstance(file, Wheel)]
        own = own_addresses(cell) if any(wheel.source == "project" for wheel in wheels) else {}
        urls |= {w.sha256: own[w.file] for w in wheels if w.source == "project" and w.file in own}
        urls |= locate_wheels([wheel for wheel in wheels if wheel.sha256 not in urls], cell)
        self._wanted = [(file, urls[file.sha256]) for file in files]
        self._client = http_client() if files else None

    def __enter__(self) -> "Downloads":
        for file, url in self._wanted:
            assert self._client
            one = _Download(file, url, self._client, self.done.advance, self._stop)
            self._jobs[file.sha256] = self._pool.submit(one.run)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._pool.shutdown()
        if self._client:
            self._client.close()

    @property
    def jobs(self) -> list[Future[None]]:
        return list(self._jobs.values())

    def path(self, file: LockedFile) -> Path:
        """Waits until the file is there."""
        if job := self._jobs.get(file.sha256):
            job.result()
        return cached_path(file)


class _Download:
    """What has arrived lies in a .part file, from which any later run goes on."""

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
        self.received, self.hash = 0, hashlib.sha256()
        self.is_resumed = False

    def run(self) -> None:
        self._check_stop()
        with exclusive(self.file.sha256, self._check_stop):
            if is_sound(cached_path(self.file)):  # another build got it meanwhile
                self.advance(self.file.size)
                return
            self.part.parent.mkdir(parents=True, exist_ok=True)
            if keep(self.part):
                self.is_resumed = True
                for chunk in read_chunks(self.part):
                    self._count(chunk)
            self._fetch_with_retries()
            if not self._is_right() and self.is_resumed:  # what was kept may be at fault
                self._start_over()
                self._fetch_with_retries()
            if not self._is_right():
                self._start_over()
                raise self._wrong_content()
            admit(self.part, cached_path(self.file))
            stamp_of(self.part).unlink(missing_ok=True)

    def _fetch_with_retries(self) -> None:
        pauses, furthest = list(_PAUSES), self.received
        while self.received < self.file.size:
            try:
                return self._fetch()
            except httpx.HTTPStatusError as error:
                status = error.response.status_code
                if status not in PASSING_STATUSES:
                    raise self._refused(status) from error
                reason = f"HTTP {status}"
            except httpx.HTTPError as error:
                reason = redact(str(error)) or type(error).__name__
            if self.received > furthest:
                pauses, furthest = list(_PAUSES), self.received
            if not pauses:
                raise self._unreachable(reason)
            self.stop.wait(pauses.pop(0))
            self._check_stop()
        return None

    def _fetch(self) -> None:
        if path := local_path(self.url):
            return self._store(read_chunks(path, self.received))
        headers = {"Accept-Encoding": "identity"}
        if self.received:
            headers["Range"] = f"bytes={self.received}-"
        with self.client.stream("GET", self.url, headers=headers) as response:
            if response.status_code == 416 and self.received:
                self.is_resumed = True
                return None
            response.raise_for_status()
            if response.status_code == 206:
                self.is_resumed = True
            else:
                self._start_over()
            return self._store(response.iter_bytes())

    def _store(self, chunks: Iterable[bytes]) -> None:
        with self.part.open("ab") as part:
            for chunk in chunks:
                part.write(chunk)
                self._count(chunk)
                if self.received > self.file.size:
                    return  # it cannot have the hash any more

    def _count(self, chunk: bytes) -> None:
        self.received += len(chunk)
        self.hash.update(chunk)
        self.advance(len(chunk))
        self._check_stop()

    def _start_over(self) -> None:
        self.part.unlink(missing_ok=True)
        self.advance(-self.received)
        self.received, self.hash, self.is_resumed = 0, hashlib.sha256(), False

    def _is_right(self) -> bool:
        return self.hash.hexdigest() == self.file.sha256

    def _check_stop(self) -> None:
        if self.stop.is_set():
            raise Abandoned

    def _unreachable(self, reason: str) -> OutsideTrouble:
        return OutsideTrouble(
            f"Could not download {self.file.file} from {urlsplit(self.url).hostname}: {reason}.",
            "Check the network, proxy and CA settings, then try again: what has arrived is kept.",
        )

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
