"""What this machine has seen in registries. It only spares requests, so a lost entry is no harm."""

import re
from contextlib import suppress
from pathlib import Path

from jaxbake.errors import BadInput
from jaxbake.files import write_atomically
from jaxbake.limits import RECORD, read_limited
from jaxbake.oci.references import DIGEST
from jaxbake.oci.registry.documents import Manifest
from jaxbake.places import cache_dir

_MANIFESTS = "_manifests"  # no registry has such a name


def remember_manifest(manifest: Manifest) -> Manifest:
    _write(_MANIFESTS, manifest.digest, manifest.media_type.encode() + b"\n" + manifest.body)
    return manifest


def recall_manifest(digest: str) -> Manifest | None:
    media_type, _, body = _read(_MANIFESTS, digest).partition(b"\n")
    manifest = Manifest(body, media_type.decode(errors="replace"))
    return manifest.typed if body and manifest.digest == digest else None


def remember_repository(registry: str, digest: str, name: str) -> None:
    _write(registry, digest, name.encode())


def recall_repository(registry: str, digest: str) -> str | None:
    """The repository of this registry that the blob was last seen in."""
    name = _read(registry, digest).decode(errors="replace")
    return name if re.fullmatch(r"[a-z0-9._/-]+", name) else None


def _write(folder: str, digest: str, content: bytes) -> None:
    with suppress(OSError):
        write_atomically(_path(folder, digest), content)


def _read(folder: str, digest: str) -> bytes:
    with suppress(OSError, BadInput):
        if DIGEST.fullmatch(digest):
            return read_limited(_path(folder, digest), RECORD)
    return b""


def _path(folder: str, digest: str) -> Path:
    return cache_dir() / "pushed" / re.sub(r"[^\w.-]", "_", folder) / digest.removeprefix("sha256:")
