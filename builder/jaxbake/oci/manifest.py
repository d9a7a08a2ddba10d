"""An image as the blobs and the manifest that a registry holds."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
INDEX_TYPE = "application/vnd.oci.image.index.v1+json"
CONFIG_TYPE = "application/vnd.oci.image.config.v1+json"
PLAIN_LAYER_TYPE = "application/vnd.oci.image.layer.v1.tar"
LAYER_TYPE, ZSTD_LAYER_TYPE = f"{PLAIN_LAYER_TYPE}+gzip", f"{PLAIN_LAYER_TYPE}+zstd"


@dataclass(frozen=True)
class Blob:
    digest: str  # sha256:...
    size: int
    media_type: str
    path: Path

    @property
    def descriptor(self) -> dict[str, object]:
        return {"mediaType": self.media_type, "digest": self.digest, "size": self.size}


@dataclass(frozen=True)
class PackedImage:
    manifest: bytes  # of MANIFEST_TYPE
    config: Blob
    layers: tuple[Blob, ...]

    @classmethod
    def of(cls, config: Blob, layers: Sequence[Blob]) -> "PackedImage":
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": config.descriptor,
            "layers": [layer.descriptor for layer in layers],
        }
        return cls(canonical_json(manifest), config, tuple(layers))

    @property
    def digest(self) -> str:
        return digest_of(self.manifest)


def describe(content: bytes, media_type: str) -> dict[str, object]:
    return {"mediaType": media_type, "digest": digest_of(content), "size": len(content)}


def digest_of(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def canonical_json(document: object) -> bytes:
    return json.dumps(document, sort_keys=True, separators=(",", ":")).encode()
