"""The download cache: each locked file once, under its hash."""

import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, as_completed
from itertools import chain
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from jaxbake.assemble.tally import Tally
from jaxbake.cache.leases import exclusive
from jaxbake.cache.stamps import DOWNLOADS, admit, is_sound, keep, stamp_of
from jaxbake.errors import Abandoned, OutsideTrouble
from jaxbake.lock.locate import conda_url, locate_wheels
from jaxbake.lock.model import CondaPackage, Lock, LockedFile, Wheel
from jaxbake.matrix import Cell
from jaxbake.net.addresses import checked, local_path
from jaxbake.net.answers import can_start, is_text, states_its_end, total_size
from jaxbake.net.http import http_client, reason_of
from jaxbake.net.retry import BRIEF, TRANSIENT_STATUSES, TransientFailure
from jaxbake.net.transfer import CONTENT_STATUSES, Transfer
from jaxbake.oci.compression import read_chunks
from jaxbake.pins.reading import own_addresses
from jaxbake.places import cache_dir
from jaxbake.progress import Advance, Progress
from jaxbake.threads import Workers, side_by_side

_SIDE_BY_SIDE = 4


def cached_path(file: LockedFile) -> Path:
    return cache_dir() / DOWNLOADS / file.sha256


def locked_wheels(lock: Lock) -> list[Wheel]:
    return list({w.sha256: w for env in lock.environments for w in env.files}.values())


def missing_files(files: Iterable[LockedFile]) -> list[LockedFile]:
    """Those that the cache lacks, in the same order. A damaged entry counts as lacking."""
    distinct = list({file.sha256: file for file in files}.values())
    sound = side_by_side(is_sound, [cached_path(file) for file in distinct], _SIDE_BY_SIDE)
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
        self._pool = Workers(_SIDE_BY_SIDE)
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
        self.transfer = Transfer(self.part, file.sha256, file.size, self._count)

    def run(self) -> None:
        self._check_stop()
        with exclusive(self.file.sha256, self._check_stop):
            if is_sound(cached_path(self.file)):  # another build got it meanwhile
                self.advance(self.file.size)
                return
            self.part.parent.mkdir(parents=True, exist_ok=True)
            keep(self.part)
            try:
                is_right = self.transfer.run(self._request, BRIEF, stop=self.stop)
            except TransientFailure:
                self._check_stop()  # a wait that was cut short is not this download's failure
                raise
            if not is_right:
                raise self._wrong_content()
            admit(self.part, cached_path(self.file))
            stamp_of(self.part).unlink(missing_ok=True)

    def _request(self) -> None:
        if path := local_path(self.url):
            start = self.transfer.received
            return self.transfer.receive(206 if start else 200, read_chunks(path, start))
        try:
            with self.client.stream(
                "GET", checked(self.url), headers=self.transfer.headers
            ) as response:
                if (status := response.status_code) in TRANSIENT_STATUSES:
                    raise self._unreachable(f"HTTP {status}", response.headers)
                if status not in CONTENT_STATUSES:
                    raise self._refused(status)
                return self._receive(response)
        except httpx.HTTPError as error:
            raise self._unreachable(reason_of(error)) from None

    def _receive(self, response: httpx.Response) -> None:
        status, chunks = response.status_code, response.iter_bytes()
        first = next(chunks, b"")
        is_other = status == 200 and total_size(response) != self.file.size
        # A maintenance page must not take the place of what has arrived.
        if is_other and is_text(first) and not can_start(self.file.file, first):
            raise self._unreachable("it answered with something else", response.headers)
        self.transfer.receive(status, chain([first], chunks))
        if self.transfer.received < self.file.size and not states_its_end(response):
            raise self._unreachable("its answer was cut short")

    def _count(self, size: int) -> None:
        self.advance(size)
        self._check_stop()

    def _check_stop(self) -> None:
        if self.stop.is_set():
            raise Abandoned

    def _unreachable(self, reason: str, headers: Mapping[str, str] | None = None) -> OutsideTrouble:
        return TransientFailure(
            f"Could not download {self.file.file} from {urlsplit(self.url).hostname}: {reason}.",
            "Check the network, proxy and CA settings, then try again: what has arrived is kept.",
            headers,
        )

    def _wrong_content(self) -> OutsideTrouble:
        return OutsideTrouble(
            f"{self.file.file} from {self.url} does not have the hash in the lock.",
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
