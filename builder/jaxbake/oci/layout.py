"""Images as the files of an OCI layout, which with one more is what `docker load` reads."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxbake.oci.manifest import (
    INDEX_TYPE,
    MANIFEST_TYPE,
    PackedImage,
    canonical_json,
    describe,
)
from jaxbake.oci.references import Reference
from jaxbake.oci.tar import Files

TAG_ANNOTATION = "org.opencontainers.image.ref.name"
NAME_ANNOTATION = "io.containerd.image.name"
LAYOUT_MARK = canonical_json({"imageLayoutVersion": "1.0.0"})


@dataclass(frozen=True)
class TaggedImage:
    image: PackedImage
    references: tuple[str, ...] = ()  # repository:tag


def blob_name(digest: str) -> str:
    return "blobs/" + digest.replace(":", "/")


def blob_files(images: Iterable[TaggedImage]) -> Files:
    files: dict[str, bytes | Path] = {}
    for image in (named.image for named in images):
        files |= {blob_name(blob.digest): blob.path for blob in (*image.layers, image.config)}
        files[blob_name(image.digest)] = image.manifest
    return files


def index_entries(named: TaggedImage) -> list[dict[str, object]]:
    descriptor = describe(named.image.manifest, MANIFEST_TYPE)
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


def whole_archive(images: Sequence[TaggedImage]) -> Files:
    """The classic image store reads manifest.json, and the containerd store index.json."""
    manifests = [
        load_manifest(
            named.image.config.digest, [b.digest for b in named.image.layers], named.references
        )
        for named in images
    ]
    entries = [entry for named in images for entry in index_entries(named)]
    return {
        "oci-layout": LAYOUT_MARK,
        "index.json": index_document(entries),
        "manifest.json": canonical_json(manifests),
        **blob_files(images),
    }


def _annotations(reference: str) -> dict[str, str]:
    """containerd wants the name as Docker completes it."""
    named = Reference.parse(reference, "tag")
    return {TAG_ANNOTATION: named.version, NAME_ANNOTATION: named.full_name}
