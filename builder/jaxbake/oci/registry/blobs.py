"""Uploading blobs: side by side, and only those that the registry lacks."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from urllib.parse import urlencode

import httpx

from jaxbake.errors import OutsideTrouble
from jaxbake.net.retry import PATIENT, TransientFailure, retrying
from jaxbake.oci.manifest import Blob, digest_of
from jaxbake.oci.registry.failures import FINAL_STATUSES
from jaxbake.oci.registry.repository import Repository
from jaxbake.oci.registry.seen import recall_repository, remember_repository
from jaxbake.oci.registry.transport import Answer, Body, Call, Refused, linked
from jaxbake.oci.registry.uplink import Uplink
from jaxbake.progress import Advance, format_size
from jaxbake.threads import side_by_side

_WIDTH = 4
_CHUNK = 1 << 19


def upload_blobs(repository: Repository, blobs: Sequence[Blob], advance: Advance) -> int:
    """Returns the bytes that had to be sent."""
    distinct = {blob.digest: blob for blob in blobs}.values()
    largest_first = sorted(distinct, key=lambda blob: -blob.size)
    ended, uplink = threading.Event(), Uplink()

    def upload(blob: Blob) -> int:
        counted = 0

        def stream() -> Iterator[bytes]:
            nonlocal counted
            for position, chunk in _chunks(blob):
                if ended.is_set():
                    raise Refused("The push was abandoned.")
                yield chunk
                uplink.count(len(chunk))
                advance(max(0, position - counted))  # a second attempt counts nothing twice
                counted = max(counted, position)

        was_sent = _ensure(repository, blob.digest, blob.size, stream, uplink, ended)
        advance(blob.size - counted)
        remember_location(repository, blob.digest)
        return blob.size if was_sent else 0

    try:
        return sum(side_by_side(upload, largest_first, _WIDTH))
    finally:
        ended.set()


def remember_location(repository: Repository, digest: str) -> None:
    """The blob is in this repository, so that another of its registry can mount it."""
    remember_repository(repository.registry, digest, repository.name)


def upload_document(repository: Repository, content: bytes) -> None:
    _ensure(repository, digest_of(content), len(content), content)


def _ensure(
    repository: Repository,
    digest: str,
    size: int,
    body: Body,
    uplink: Uplink | None = None,
    stop: threading.Event | None = None,
) -> bool:
    """Whole blobs in one PUT, since registries disagree on chunks. Returns whether it was sent."""
    client, scopes = repository.client, repository.scopes
    was_sent = False

    def attempt() -> None:
        # Asked at each attempt: a connection may be cut after the registry has stored the blob.
        # If this is refused then so is the upload, whose answer has room for the reason.
        present = client.attempt(repository.call("HEAD", f"blobs/{digest}"), scopes, FINAL_STATUSES)
        if present.status != 200:
            with uplink.share(size) if uplink else nullcontext():
                send()

    def send() -> None:
        nonlocal was_sent
        started = _start(repository, digest)
        if started.status == 201:
            return
        place = linked(started, started.headers.get("Location"))
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(size)}
        was_sent = True
        try:
            client.attempt(Call("PUT", _with_digest(place, digest), headers, body), scopes, (201,))
        except OutsideTrouble:
            with suppress(OutsideTrouble):
                client.attempt(Call("DELETE", place), scopes, (204,))
            raise

    try:
        retrying(attempt, PATIENT, client.tell, stop)
    except TransientFailure as failure:
        if not (was_sent and uplink):
            raise
        limit = f"A registry may end a slow upload, and this layer has {format_size(size)}."
        raise OutsideTrouble(failure.cause, f"{failure.way_out} {limit}") from failure
    return was_sent


def _start(repository: Repository, digest: str) -> Answer:
    """201: the blob was mounted from another repository. 202: an upload has begun."""
    client, scopes = repository.client, repository.scopes
    other = recall_repository(repository.registry, digest)
    if other and other != repository.name:
        query = urlencode({"mount": digest, "from": other})
        with suppress(Refused):  # this login may not read there
            call = repository.call("POST", f"blobs/uploads/?{query}", b"")
            return client.attempt(call, (*scopes, f"repository:{other}:pull"), (201, 202))
    return client.attempt(repository.call("POST", "blobs/uploads/", b""), scopes, (202,))


def _with_digest(place: httpx.URL, digest: str) -> httpx.URL:
    # The query may be signed, so it is extended and never encoded again.
    return place.copy_with(
        query=b"&".join(filter(None, (place.query, f"digest={digest}".encode())))
    )


def _chunks(blob: Blob) -> Iterator[tuple[int, bytes]]:
    if blob.path.stat().st_size != blob.size:
        raise Refused(f"{blob.path} is damaged.", "Delete it and try again.")
    with blob.path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            yield file.tell(), chunk
