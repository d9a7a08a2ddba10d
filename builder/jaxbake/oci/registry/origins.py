"""A base keeps the blobs that its registry serves, in every image that is built on it.

An engine forgets or skips them. Other blobs of the same layers could not be mounted, and would
leave the image incomplete in a containerd store that has the base.
"""

import functools
import hashlib
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.files import write_atomically
from jaxbake.limits import read_record
from jaxbake.oci.image import Image, shared_layers
from jaxbake.oci.manifest import Blob
from jaxbake.oci.registry.pulling import pull_image
from jaxbake.places import state_dir
from jaxbake.platforms import PLATFORMS
from jaxbake.progress import Progress

BASE_DIGEST_LABEL = "org.opencontainers.image.base.digest"
AnyImage = TypeVar("AnyImage", bound=Image)


class _Origin(BaseModel, frozen=True):
    reference: str  # repository@digest
    diff_ids: list[str]


def remember_origin(base: Image, reference: str) -> None:
    """Labels cannot say whether a base came from a registry, so this stands beside the records."""
    origin = _Origin(reference=reference, diff_ids=base.diff_ids)
    path = _path(reference.rpartition("@")[2], base.platform)
    write_atomically(path, origin.model_dump_json().encode())


def with_base_blobs(image: AnyImage, digest: str | None = None) -> AnyImage:
    """The same image. The base is that of `digest`, else the one in the image's label."""
    path = _path(digest or image.labels.get(BASE_DIGEST_LABEL, ""), image.platform)
    try:
        origin = _Origin.model_validate_json(read_record(path))
    except (OSError, ValidationError):
        return image
    shared = shared_layers(image.diff_ids, origin.diff_ids)
    blobs = _BaseBlobs(image, origin)
    kept = (
        replace(layer, fetch=functools.partial(blobs.fetch, index))
        for index, layer in enumerate(image.layers[:shared])
    )
    return replace(image, layers=(*kept, *image.layers[shared:]))


class _BaseBlobs:
    """From the cache or the registry. Where only the engine reaches that, from the image itself."""

    def __init__(self, image: Image, origin: _Origin) -> None:
        self.image, self.origin = image, origin
        self._pulled: Image | None = None
        self._is_out_of_reach = False

    def fetch(self, index: int, progress: Progress) -> Blob:
        if not self._is_out_of_reach:
            try:
                self._pulled = self._pulled or self._pull(progress)
                return self._pulled.layers[index].fetch(progress)
            except (BadInput, OutsideTrouble) as error:
                self._is_out_of_reach = True
                progress.warn(
                    "The base's layers are read back from the engine, so they may get other "
                    f"digests than in {self.origin.reference}. {error.cause}"
                )
        return self.image.layers[index].fetch(progress)

    def _pull(self, progress: Progress) -> Image:
        platform = PLATFORMS[self.image.platform.removeprefix("linux/")]
        pulled = pull_image(self.origin.reference, platform, progress)
        if pulled.diff_ids != self.origin.diff_ids:
            raise OutsideTrouble("The engine chose another image of that index.")
        return pulled


def _path(digest: str, platform: str) -> Path:
    return state_dir() / "bases" / hashlib.sha256(f"{digest} {platform}".encode()).hexdigest()
