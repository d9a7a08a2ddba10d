"""OCI artifacts, such as receipts: attaching them to an image, and listing its referrers."""

import json
from collections.abc import Mapping

from jaxbake.oci.manifest import INDEX_TYPE, MANIFEST_TYPE, canonical_json, describe
from jaxbake.oci.registry.blobs import upload_document
from jaxbake.oci.registry.documents import (
    Contents,
    Descriptor,
    Manifest,
    parse,
)
from jaxbake.oci.registry.repository import Repository

RECEIPT_PREFIX = "receipt-"
_EMPTY = b"{}"
_EMPTY_TYPE = "application/vnd.oci.empty.v1+json"
# How registries say that they have no referrers API. The specification allows only 404.
_NO_REFERRERS_API = (404, 400, 405, 406, 501)


def is_artifact_tag(tag: str) -> bool:
    return tag.startswith((RECEIPT_PREFIX, "sha256-"))


def referrers_tag(digest: str) -> str:
    return digest.replace(":", "-")


def attach(
    repository: Repository,
    subject: Manifest,
    artifact_type: str,
    content: bytes,
    tag: str,
    annotations: Mapping[str, str],
) -> None:
    upload_document(repository, _EMPTY)
    upload_document(repository, content)
    traits = {"artifactType": artifact_type, "annotations": dict(annotations)}
    document = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": describe(_EMPTY, _EMPTY_TYPE),
        "layers": [describe(content, artifact_type)],
        "subject": subject.descriptor,
    }
    manifest = Manifest(canonical_json(document | traits))
    if "OCI-Subject" not in repository.put_manifest(manifest, tag).headers:
        _list_under_tag(repository, subject.digest, manifest.descriptor | traits)


def referrers(repository: Repository, digest: str, artifact_type: str) -> list[Descriptor]:
    pages = list(repository.pages(f"referrers/{digest}", _NO_REFERRERS_API))
    if not pages and (index := repository.manifest(referrers_tag(digest))):
        pages = [index.body]
    listed = [parse(Contents, page, f"The referrers of {digest}").manifests for page in pages]
    return [each for page in listed for each in page if each.artifact_type == artifact_type]


def _list_under_tag(repository: Repository, subject: str, entry: dict[str, object]) -> None:
    """Add an artifact to the referrers tag, for a registry that lacks the referrers API.

    Of two simultaneous writers one loses its entry, which is why each artifact has a tag too.
    """
    tag = referrers_tag(subject)
    index = repository.manifest(tag)
    if index and index.media_type != INDEX_TYPE:
        repository.progress.warn(f"{repository.full_name}:{tag} is not an index, and is left so.")
        return
    listed = (json.loads(index.body).get("manifests") or []) if index else []
    # A registry refuses an index that names a manifest which has been deleted.
    others = [
        e for e in listed if e["digest"] != entry["digest"] and repository.manifest(e["digest"])
    ]
    document = {"schemaVersion": 2, "mediaType": INDEX_TYPE, "manifests": [*others, entry]}
    repository.put_manifest(Manifest(canonical_json(document), INDEX_TYPE), tag)
