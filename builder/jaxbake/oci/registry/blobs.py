"""Uploading blobs: side by side, and only those that the registry lacks."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import httpx

from jaxbake.errors import OutsideTrouble
from jaxbake.files import write_atomically
from jaxbake.net.retry import PATIENT, retrying
from jaxbake.oci.manifest import Blob, digest_of
from jaxbake.oci.registry.repository import Repository
from jaxbake.oci.registry.transport import Answer, Body, Call, Refused, linked
from jaxbake.places import cache_dir
from jaxbake.progress import Advance
from jaxbake.threads import side_by_side

_WIDTH = 4
_CHUNK = 1 << 19


def upload_blobs(repository: Repository, blobs: Sequence[Blob], advance: Advance) -> int:
    """Returns the bytes that had to be sent."""
    distinct = {blob.digest: blob for blob in blobs}.values()
    largest_first = sorted(distinct, key=lambda blob: -blob.size)
    ended = threading.Event()

    def upload(blob: Blob) -> int:
        counted = 0

        def stream() -> Iterator[bytes]:
            nonlocal counted
            for position, chunk in _chunks(blob):
                if ended.is_set():
                    raise Refused("The push was abandoned.")
                yield chunk
                advance(max(0, position - counted))  # a second attempt counts nothing twice
                counted = max(counted, position)

        hint = _hint_file(repository, blob.digest)
        was_sent = _ensure(repository, blob.digest, blob.size, stream, _read_hint(hint), ended)
        advance(blob.size - counted)
        with suppress(OSError):
            write_atomically(hint, repository.name.encode())
        return blob.size if was_sent else 0

    try:
        return sum(side_by_side(upload, largest_first, _WIDTH))
    finally:
        ended.set()


def upload_document(repository: Repository, content: bytes) -> None:
    _ensure(repository, digest_of(content), len(content), content)


def _ensure(
    repository: Repository,
    digest: str,
    size: int,
    body: Body,
    other: str | None = None,
    stop: threading.Event | None = None,
) -> bool:
    """Whole blobs in one PUT, since registries disagree on chunks. Returns whether it was sent.

    `other` is a repository of the same registry from which the blob may be mounted instead.
    """
    client, scopes = repository.client, repository.scopes
    was_sent = False

    def attempt() -> None:
        nonlocal was_sent
        # Asked at each attempt: a connection may be cut after the registry has stored the blob.
        present = client.attempt(repository.call("HEAD", f"blobs/{digest}"), scopes, (200, 404))
        if present.status == 200:
            return
        started = _start(repository, digest, other)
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

    retrying(attempt, PATIENT, client.tell, stop)
    return was_sent


def _start(repository: Repository, digest: str, other: str | None) -> Answer:
    """201: the blob was mounted from the other repository. 202: an upload has begun."""
    client, scopes = repository.client, repository.scopes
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


def _hint_file(repository: Repository, digest: str) -> Path:
    """Names the repository of this registry that the blob was last seen in."""
    registry = re.sub(r"[^\w.-]", "_", repository.registry)
    return cache_dir() / "pushed" / registry / digest.removeprefix("sha256:")


def _read_hint(file: Path) -> str | None:
    with suppress(OSError, ValueError):
        if re.fullmatch(r"[a-z0-9._/-]+", name := file.read_text()):
            return name
    return None
