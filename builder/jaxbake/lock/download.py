"""Downloading one locked file into its entry of the cache."""

import threading
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from jaxbake.cache.leases import exclusive
from jaxbake.cache.stamps import admit, is_sound, keep, stamp_of
from jaxbake.errors import Abandoned, OutsideTrouble
from jaxbake.lock.model import LockedFile
from jaxbake.net.addresses import checked, local_path
from jaxbake.net.answers import can_start, is_text, states_its_end, total_size
from jaxbake.net.http import reason_of
from jaxbake.net.retry import BRIEF, TRANSIENT_STATUSES, TransientFailure
from jaxbake.net.transfer import CONTENT_STATUSES, Transfer
from jaxbake.oci.compression import read_chunks
from jaxbake.progress import Advance


class Download:
    """What has arrived lies in a .part file, from which any later run goes on."""

    def __init__(
        self,
        file: LockedFile,
        url: str,
        entry: Path,
        client: httpx.Client,
        advance: Advance,
        stop: threading.Event,
    ) -> None:
        self.file, self.url, self.client = file, url, client
        self.entry, self.advance, self.stop = entry, advance, stop
        self.part = entry.with_suffix(".part")
        self.transfer = Transfer(self.part, file.sha256, file.size, self._count)

    def run(self) -> None:
        self._check_stop()
        with exclusive(self.file.sha256, self._check_stop):
            if is_sound(self.entry):  # another build got it meanwhile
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
            admit(self.part, self.entry)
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
