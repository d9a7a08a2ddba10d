"""A client of the OCI distribution API. It needs no Docker daemon."""

from jaxbake.publish.registry.artifacts import attach, is_artifact_tag, referrers
from jaxbake.publish.registry.blobs import upload_blobs
from jaxbake.publish.registry.documents import Descriptor, Manifest
from jaxbake.publish.registry.names import check_pushable, split_reference
from jaxbake.publish.registry.repository import Repository

__all__ = [
    "Descriptor",
    "Manifest",
    "Repository",
    "attach",
    "check_pushable",
    "is_artifact_tag",
    "referrers",
    "split_reference",
    "upload_blobs",
]
