"""Getting the image that a cell is built on."""

from dataclasses import dataclass

import docker
from docker.errors import APIError

from jaxbake.assemble.base.bootstrap import bootstrap_base, host_system
from jaxbake.matrix.cell import BOOTSTRAP
from jaxbake.progress import Progress
from jaxbake.runtime.docker.daemon import daemon_errors
from jaxbake.runtime.docker.store import Image, RegistryUnreachable, find_or_pull, registry_trouble


@dataclass(frozen=True)
class BaseImage:
    image: Image
    name: str  # what it is, which after a fallback is not what was asked for
    is_fallback: bool = False

    @property
    def digest(self) -> str:
        """The registry's digest, or the fingerprint of an image that was never in one."""
        if "@" in self.name:
            return self.name.partition("@")[2]
        return next((d.partition("@")[2] for d in self.image.digests), self.image.fingerprint)


def obtain_base(
    client: docker.DockerClient, reference: str, may_fall_back: bool, progress: Progress
) -> BaseImage:
    if reference == BOOTSTRAP:
        return BaseImage(bootstrap_base(client, progress), f"{BOOTSTRAP}:{host_system()}")
    try:
        return BaseImage(find_or_pull(client, reference, progress), reference)
    except RegistryUnreachable as error:
        if not may_fall_back or host_system() is None:
            raise
        progress.warn(
            f"FALLBACK: {reference} cannot be pulled, so this image is built on the host's own "
            f"{host_system()} instead. Its tag ends in -fallback and can never become a release; "
            f"BASE=bootstrap builds one that can.\n{error.cause}"
        )
        return BaseImage(bootstrap_base(client, progress), f"{BOOTSTRAP}:{host_system()}", True)


def registry_digest(client: docker.DockerClient, reference: str) -> str:
    """What the registry serves under this reference now."""
    doing = f"asking for the digest of {reference}"
    with daemon_errors(doing):
        try:
            return client.images.get_registry_data(reference).id
        except APIError as error:
            raise registry_trouble(doing, str(error.explanation)) from error
