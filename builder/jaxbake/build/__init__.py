"""Base images, the download cache, and the engine that turns a lock into an image."""

from jaxbake.build.base import BaseImage, obtain_base, registry_digest
from jaxbake.build.builder import BuildOrder, build_image
from jaxbake.build.daemon import connect
from jaxbake.build.image import Image, find_image, find_or_pull, get_image
from jaxbake.build.records import built_images

__all__ = [
    "BaseImage",
    "BuildOrder",
    "Image",
    "build_image",
    "built_images",
    "connect",
    "find_image",
    "find_or_pull",
    "get_image",
    "obtain_base",
    "registry_digest",
]
