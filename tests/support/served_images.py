"""Small images in a registry, in the forms that other builders give them. None can run."""

import gzip
import json
from dataclasses import dataclass
from uuid import uuid4

import zstandard

from jaxbake.oci.manifest import INDEX_TYPE, MANIFEST_TYPE, canonical_json, describe, digest_of
from jaxbake.oci.registry.blobs import upload_document
from jaxbake.oci.registry.documents import Manifest
from jaxbake.oci.registry.repository import Repository
from jaxbake.oci.tar import file_entries, stream_tar

OCI_LAYER = "application/vnd.oci.image.layer.v1.tar"
_OCI = (INDEX_TYPE, MANIFEST_TYPE, "application/vnd.oci.image.config.v1+json")
_DOCKER = (
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.container.image.v1+json",
)


def _two_zstd_frames(tar):
    return zstandard.compress(tar[:700]) + zstandard.compress(tar[700:])


# The types of the index, the manifest, the configuration and the layers, and their compression.
FORMS = {
    "gzip": (*_OCI, f"{OCI_LAYER}+gzip", lambda tar: gzip.compress(tar, 1, mtime=1)),
    "docker": (*_DOCKER, "application/vnd.docker.image.rootfs.diff.tar.gzip", gzip.compress),
    "zstd": (*_OCI, f"{OCI_LAYER}+zstd", _two_zstd_frames),
    "plain": (*_OCI, OCI_LAYER, bytes),
}


@dataclass(frozen=True)
class Served:
    reference: str  # by its tag
    digest: str  # what the tag points at
    blobs: list[str]  # the digests of the amd64 image's layers
    tars: list[bytes]

    @property
    def pinned(self):
        return f"{self.reference.removesuffix(':1')}@{self.digest}"


def new_tar():
    return b"".join(stream_tar(file_entries({uuid4().hex: uuid4().bytes * 100})))


def serve(repository, tars=None, form="gzip", platforms=(), diff_ids=None, labels=None):
    """Pushes `repository:1`. With `platforms`, such as "amd64/v3", it is an index of those."""
    index_type, manifest_type, config_type, layer_type, compress = FORMS[form]
    tars = tars or [new_tar(), new_tar()]
    with Repository(repository, writable=True) as target:

        def push(architecture, tars):
            blobs = list(map(compress, tars))
            rootfs = {"type": "layers", "diff_ids": diff_ids or list(map(digest_of, tars))}
            history = [{"created": "2020-01-01T00:00:00Z"}] * len(tars)
            config = {"os": "linux", "architecture": architecture, "rootfs": rootfs}
            config = canonical_json(config | {"config": {"Labels": labels}, "history": history})
            for content in (config, *blobs):
                upload_document(target, content)
            document = {"schemaVersion": 2, "mediaType": manifest_type}
            document["config"] = describe(config, config_type)
            document["layers"] = [describe(blob, layer_type) for blob in blobs]
            target.put_manifest(manifest := Manifest(canonical_json(document), manifest_type))
            return manifest

        top = own = push("amd64", tars)
        entries = []
        for name in platforms:
            architecture, _, variant = name.partition("/")
            manifest = own if name == "amd64" else push(architecture, [new_tar()])
            platform = {"os": "linux", "architecture": architecture}
            platform |= {"variant": variant} if variant else {}
            entries.append(manifest.descriptor | {"platform": platform})
        if entries:
            document = {"schemaVersion": 2, "mediaType": index_type, "manifests": entries}
            top = Manifest(canonical_json(document), index_type)
        target.put_manifest(top, "1")
    blobs = [layer["digest"] for layer in json.loads(own.body)["layers"]]
    return Served(f"{repository}:1", top.digest, blobs, tars)
