"""Getting the image that a cell is built on."""

from dataclasses import dataclass

from jaxbake.assemble.base.bootstrap import bootstrap_base, host_system
from jaxbake.matrix.cell import BOOTSTRAP
from jaxbake.oci.references import Reference
from jaxbake.platforms import Platform
from jaxbake.progress import Progress
from jaxbake.runtime.errors import RegistryUnreachable
from jaxbake.runtime.model import Runtime, StoredImage


@dataclass(frozen=True)
class BaseImage:
    image: StoredImage
    name: str  # what it is, which after a fallback is not what was asked for
    digest: str  # the registry's, or the fingerprint of an image that was never in one
    is_fallback: bool = False


def obtain_base(
    runtime: Runtime, reference: str, platform: Platform, may_fall_back: bool, progress: Progress
) -> BaseImage:
    if reference != BOOTSTRAP:
        try:
            return _described(runtime.store.pull(reference, platform), reference)
        except RegistryUnreachable as error:
            if not may_fall_back or host_system() is None:
                raise
            progress.warn(
                f"FALLBACK: {reference} cannot be pulled, so this image is built on the host's own "
                f"{host_system()} instead. Its tag ends in -fallback and can never become a "
                f"release; BASE=bootstrap builds one that can.\n{error.cause}"
            )
    image = bootstrap_base(runtime, platform, progress)
    return _described(image, f"{BOOTSTRAP}:{host_system()}", reference != BOOTSTRAP)


def _described(image: StoredImage, name: str, is_fallback: bool = False) -> BaseImage:
    digests = filter(
        None, (Reference.parse(each, "base").digest for each in (name, *image.digests))
    )
    return BaseImage(image, name, next(digests, image.fingerprint), is_fallback)
