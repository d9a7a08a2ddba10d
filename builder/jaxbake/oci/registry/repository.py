"""One repository's manifests, blobs and tags."""

from collections.abc import Container, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.files import replacing
from jaxbake.net.retry import PATIENT
from jaxbake.net.transfer import CONTENT_STATUSES, Transfer
from jaxbake.oci.manifest import digest_of
from jaxbake.oci.references import DIGEST, TAG, Reference, check_pushable
from jaxbake.oci.registry.client import RegistryClient
from jaxbake.oci.registry.documents import (
    MANIFEST_TYPES,
    OR_EMPTY_LIST,
    Descriptor,
    Manifest,
    parse,
)
from jaxbake.oci.registry.transport import Answer, Call, linked
from jaxbake.progress import Advance, Progress

_ACCEPT = {"Accept": ", ".join(MANIFEST_TYPES)}


class _TagList(BaseModel):
    tags: Annotated[list[str], OR_EMPTY_LIST] = []


class Repository:
    """A repository in a registry, for a `with` block. Only a `writable` one asks to push."""

    def __init__(
        self, repository: str, progress: Progress | None = None, writable: bool = False
    ) -> None:
        self.full_name, self.progress = repository, progress or Progress()
        reference = Reference(repository)
        if writable:
            check_pushable(repository)
        self.registry, self.name = reference.registry, reference.path
        self.scopes = (f"repository:{self.name}:{'pull,push' if writable else 'pull'}",)
        self.client = RegistryClient(reference, self.progress.detail)

    def __enter__(self) -> Self:
        self.client.root  # noqa: B018 (a registry that is down says so before any slow work)
        return self

    def __exit__(self, *_: object) -> None:
        self.client.transport.close()

    @property
    def is_plain_http(self) -> bool:
        return self.client.root.scheme == "http"

    def call(self, method: str, path: str, body: bytes | None = None) -> Call:
        return Call(method, self.client.root.join(f"{self.name}/{path}"), body=body)

    def request(self, call: Call, expected: Container[int]) -> Answer:
        return self.client.request(call, self.scopes, expected)

    def manifest(self, reference: str) -> Manifest | None:
        """What a tag or digest holds; None if nothing."""
        answer = self.request(self._manifest_call("GET", reference), (200, 404))
        if answer.status == 404:
            return None
        if DIGEST.fullmatch(reference) and digest_of(answer.body) != reference:
            raise self._damaged(reference)
        served = Manifest(answer.body, answer.headers.get("Content-Type", "").partition(";")[0])
        return Manifest(served.body, served.contents.media_type or served.media_type)

    def put_manifest(self, manifest: Manifest, tag: str | None = None) -> Answer:
        """Without a tag, it is stored by its digest alone."""
        headers = {"Content-Type": manifest.media_type}
        url = self._manifest_call("PUT", tag or manifest.digest).url
        return self.request(Call("PUT", url, headers, manifest.body), (200, 201))

    def set_tag(self, tag: str, manifest: Manifest) -> None:
        self.put_manifest(manifest, tag)
        served = self.manifest(tag)
        if served is None or served.digest != manifest.digest:
            raise OutsideTrouble(
                f"{self.full_name}:{tag} was pushed as {manifest.digest}, but the registry serves "
                f"{served.digest if served else 'nothing'}.",
                "Someone may be pushing the same tag, or a cache may stand before the registry.",
            )

    def document(self, blob: Descriptor) -> bytes:
        """A blob that is small enough to hold in memory."""
        body = self.request(self.call("GET", f"blobs/{blob.digest}"), (200,)).body
        if digest_of(body) != blob.digest:
            raise self._damaged(blob.digest)
        return body

    def download(self, blob: Descriptor, target: Path, advance: Advance) -> None:
        """Stream a blob of any size to `target`, which appears only if its digest and size hold."""
        call = self.call("GET", f"blobs/{blob.digest}")

        def request() -> None:
            rest = replace(call, headers=transfer.headers, receive=transfer.receive)
            self.client.attempt(rest, self.scopes, CONTENT_STATUSES)

        with replacing(target) as scratch:
            transfer = Transfer(scratch, blob.digest.removeprefix("sha256:"), blob.size, advance)
            if not transfer.run(request, PATIENT, self.client.tell):
                raise self._damaged(blob.digest)

    def tags(self) -> list[str]:
        """Empty for a repository that nothing has been pushed to."""
        what = f"The tag list of {self.full_name}"
        listed = (
            tag for page in self.pages("tags/list") for tag in parse(_TagList, page, what).tags
        )
        return sorted(set(filter(TAG.fullmatch, listed)))

    def pages(self, path: str, absent: tuple[int, ...] = (404,)) -> Iterator[bytes]:
        """Every page of a listing. A missing later page is an error: it could hide a receipt."""
        answer = self.request(self.call("GET", path), (200, *absent))
        seen = set()
        while answer.status == 200:
            yield answer.body
            if not answer.next_page:
                return
            if answer.next_page in seen:
                raise OutsideTrouble(f"The pages of {self.full_name}/{path} go round in a circle.")
            seen.add(answer.next_page)
            answer = self.request(Call("GET", linked(answer, answer.next_page)), (200,))

    def _manifest_call(self, method: str, reference: str) -> Call:
        if not (TAG.fullmatch(reference) or DIGEST.fullmatch(reference)):
            raise BadInput(
                f"{reference!r} is not a valid tag.",
                "A tag has up to 128 letters, digits, dots, dashes and underscores.",
            )
        return Call(method, self.call(method, f"manifests/{reference}").url, _ACCEPT)

    def _damaged(self, digest: str) -> OutsideTrouble:
        return OutsideTrouble(
            f"{self.full_name} serves other bytes than {digest} under that digest.",
            "The registry, or a cache in front of it, is damaged.",
        )
