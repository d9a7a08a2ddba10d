"""The download cache: each locked file once, under its hash."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future, as_completed
from pathlib import Path

from jaxbake.assemble.tally import Tally
from jaxbake.cache.stamps import DOWNLOADS, is_sound
from jaxbake.lock.download import Download
from jaxbake.lock.locate import conda_url, locate_wheels
from jaxbake.lock.model import CondaPackage, Lock, LockedFile, Wheel
from jaxbake.matrix import Cell
from jaxbake.net.http import http_client
from jaxbake.pins.reading import own_addresses
from jaxbake.places import cache_dir
from jaxbake.progress import Progress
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
            one = Download(
                file, url, cached_path(file), self._client, self.done.advance, self._stop
            )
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
