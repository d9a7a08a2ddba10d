"""Completing an image of which the containerd store lacks a blob.

A pull there skips a layer that is already unpacked from another blob. `docker save` then leaves
the image's contents out, and Engine 28 inspects it as having no configuration and no layers.
"""

from pathlib import Path

from jaxbake.oci.layout import LAYOUT_MARK, NAME_ANNOTATION, blob_name, index_document
from jaxbake.oci.manifest import digest_of
from jaxbake.oci.references import Reference
from jaxbake.oci.registry.image import RemoteImage
from jaxbake.oci.tar import Files
from jaxbake.progress import Progress


def mending_archive(image: RemoteImage, name: str, layers: int, progress: Progress) -> Files:
    """The image as it was pulled, with its first `layers`, under a name that it has already."""
    documents = (image.manifest.body, image.own_manifest.body, image.config_file(progress))
    blobs = [layer.fetch(progress) for layer in image.layers[:layers]]
    annotations = {NAME_ANNOTATION: Reference.parse(name, "image").full_name}
    files: dict[str, bytes | Path] = {
        "oci-layout": LAYOUT_MARK,
        "index.json": index_document([image.manifest.descriptor | {"annotations": annotations}]),
    }
    files |= {blob_name(digest_of(each)): each for each in documents}
    return files | {blob_name(blob.digest): blob.path for blob in blobs}
