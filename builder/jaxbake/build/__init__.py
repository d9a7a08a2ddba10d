"""Base images, the download cache, and the engines that turn a lock into an image."""

from jaxbake.build.base import BaseImage, obtain_base, registry_digest
from jaxbake.build.builder import BuildOrder, Engine, build_image
from jaxbake.build.daemon import connect
from jaxbake.build.image import Image, find_image, find_or_pull, get_image
from jaxbake.build.oci import Blob, OciImage
from jaxbake.build.records import built_images
from jaxbake.build.saving import oci_image

__all__ = [
    "BaseImage",
    "Blob",
    "BuildOrder",
    "Engine",
    "Image",
    "OciImage",
    "build_image",
    "built_images",
    "connect",
    "find_image",
    "find_or_pull",
    "get_image",
    "obtain_base",
    "oci_image",
    "registry_digest",
]
