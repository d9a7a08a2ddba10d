"""Images as the files of an OCI layout, which with one more is what `docker load` reads."""

import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from jaxbake.oci.compression import DamagedStream, read_chunks
from jaxbake.oci.manifest import MANIFEST_TYPE, Blob, OciImage, canonical_json
from jaxbake.oci.references import Reference

INDEX_TYPE = "application/vnd.oci.image.index.v1+json"
TAG_ANNOTATION = "org.opencontainers.image.ref.name"
NAME_ANNOTATION = "io.containerd.image.name"
LAYOUT_MARK = canonical_json({"imageLayoutVersion": "1.0.0"})


@dataclass(frozen=True)
class Member:
    size: int
    chunks: Callable[[], Iterable[bytes]]

    @classmethod
    def of(cls, content: bytes | Blob) -> "Member":
        if isinstance(content, bytes):
            return cls(len(content), lambda: [content])
        return cls(content.size, lambda: read_chunks(content.path))


@dataclass(frozen=True)
class Named:
    image: OciImage
    references: tuple[str, ...] = ()  # repository:tag


def blob_name(digest: str) -> str:
    return "blobs/" + digest.replace(":", "/")


def blob_members(images: Iterable[Named]) -> dict[str, Member]:
    members: dict[str, Member] = {}
    for image in (named.image for named in images):
        members |= {blob_name(b.digest): Member.of(b) for b in (*image.layers, image.config)}
        members[blob_name(image.digest)] = Member.of(image.manifest)
    return members


def index_entries(named: Named) -> list[dict[str, object]]:
    image = named.image
    descriptor = {"mediaType": MANIFEST_TYPE, "digest": image.digest, "size": len(image.manifest)}
    return [
        descriptor | {"annotations": _annotations(reference)} for reference in named.references
    ] or [descriptor]


def index_document(entries: Sequence[Mapping[str, object]]) -> bytes:
    return canonical_json({"schemaVersion": 2, "mediaType": INDEX_TYPE, "manifests": entries})


def load_manifest(config: str, layers: Iterable[str], references: Sequence[str] = ()) -> object:
    """One image in manifest.json, from the digests that name its members."""
    return {
        "Config": blob_name(config),
        "RepoTags": references,
        "Layers": [blob_name(digest) for digest in layers],
    }


def whole_archive(images: Sequence[Named]) -> dict[str, Member]:
    """The classic image store reads manifest.json, and the containerd store index.json."""
    manifests = [
        load_manifest(
            named.image.config.digest, [b.digest for b in named.image.layers], named.references
        )
        for named in images
    ]
    entries = [entry for named in images for entry in index_entries(named)]
    return {
        "oci-layout": Member.of(LAYOUT_MARK),
        "index.json": Member.of(index_document(entries)),
        "manifest.json": Member.of(canonical_json(manifests)),
        **blob_members(images),
    }


def stream_archive(members: Mapping[str, Member]) -> Iterator[bytes]:
    for name, member in members.items():
        header = tarfile.TarInfo(name)
        header.size = left = member.size
        yield header.tobuf(tarfile.PAX_FORMAT)
        for chunk in member.chunks():
            left -= len(chunk)
            yield chunk
        if left:
            raise DamagedStream(f"{name} has the wrong length")
        if padding := -member.size % tarfile.BLOCKSIZE:
            yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _annotations(reference: str) -> dict[str, str]:
    """containerd wants the name as Docker completes it."""
    named = Reference.parse(reference, "tag")
    return {TAG_ANNOTATION: named.version, NAME_ANNOTATION: named.full_name}
