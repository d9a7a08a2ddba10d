"""What a tag holds."""

from dataclasses import dataclass

from jaxbake.oci.manifest import CONFIG_TYPE, MANIFEST_TYPE, canonical_json, describe
from jaxbake.oci.registry.blobs import upload_document
from jaxbake.oci.registry.documents import Manifest
from jaxbake.oci.registry.image import RemoteImage, image_of
from jaxbake.oci.registry.repository import Repository
from jaxbake.oci.registry.transport import Refused, Withheld

WITHHELD = "withheld"  # in place of a digest that a policy of the registry keeps us from reading
_WITHDRAWN = "jaxbake.withdrawn"


@dataclass(frozen=True)
class Holder:
    digest: str
    image: RemoteImage | None = None  # None for an artifact, or an index of several platforms

    @property
    def is_withheld(self) -> bool:
        return self.digest == WITHHELD

    @property
    def fingerprint(self) -> str | None:
        return self.image.fingerprint if self.image else None


def holder_of(repository: Repository, reference: str) -> Holder | None:
    try:
        manifest = repository.manifest(reference)
        if manifest is None or _WITHDRAWN in manifest.contents.annotations:
            return None
        return Holder(manifest.digest, image_of(repository, manifest))
    except Withheld:
        return Holder(WITHHELD)


def digest_under(repository: Repository, reference: str) -> str | None:
    try:
        return repository.digest(reference)
    except Withheld:
        return WITHHELD


def withdraw(repository: Repository, tag: str) -> None:
    """Most registries cannot delete a tag alone, so it is moved to an empty image, and that goes.

    Where deleting is forbidden too, the tag stays on the empty image, which nothing can run.
    """
    rootfs = {"type": "layers", "diff_ids": []}
    config = canonical_json({"architecture": "unknown", "os": "unknown", "rootfs": rootfs})
    upload_document(repository, config)
    document = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": describe(config, CONFIG_TYPE),
        "layers": [],
        "annotations": {_WITHDRAWN: tag},
    }
    repository.set_tag(tag, empty := Manifest(canonical_json(document)))
    try:
        repository.delete_manifest(empty.digest)
    except Refused as refusal:
        repository.progress.warn(f"{tag} is left on an empty image. {refusal.cause}")
