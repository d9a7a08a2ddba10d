"""The images and containers that a run makes on its way, and their removal."""

import functools
import hashlib
import socket
from collections.abc import Callable
from contextlib import suppress
from uuid import uuid4

import docker
from docker.errors import APIError
from docker.models.containers import Container

from jaxbake.cache.leases import gate, hold_cache, live_leases
from jaxbake.oci.image import Image
from jaxbake.places import cache_dir
from jaxbake.runtime.docker.daemon import FAILURES

PARTIAL_LABEL = "jaxbake.partial"  # on staged images, and through them on their containers


class Temporaries:
    def __init__(self, client: docker.DockerClient) -> None:
        self.client = client
        self.images: dict[str, Callable[[], None]] = {}  # image id -> what removes it

    def marked(self, image: Image) -> Image:
        """The same layers, as an image that `remove` finds once it is loaded."""
        labels = {**image.labels, PARTIAL_LABEL: self._owner}
        return image.append((), {**image.config, "Labels": labels})

    def commit(self, container: Container, parent: Image) -> str:
        """With the parent's settings: Docker would keep the job's."""
        kept = {name: parent.config.get(name) or [] for name in ("Env", "Entrypoint", "Cmd")}
        image_id = str(container.commit(conf=kept | {"User": parent.config.get("User")}).id)
        self.images[image_id] = lambda: self.client.api.remove_image(image_id, noprune=True)
        return image_id

    def keep(self, image_id: str) -> None:
        self.images.pop(image_id, None)

    def remove(self) -> None:
        while self.images:
            with suppress(*FAILURES):  # an image that was built on it may still need it
                self.images.popitem()[1]()
        with suppress(*FAILURES):
            self._remove_partial_images()

    def _remove_partial_images(self) -> None:
        """This run's and those of killed runs, whose layers this one may have reused."""
        with gate():
            running = {folder.name for folder in live_leases()}
        api = self.client.api
        for image in api.images(filters={"label": PARTIAL_LABEL}):
            owner = image["Labels"][PARTIAL_LABEL]
            cache, _, lease = owner.rpartition("/")[0].partition("/")
            if owner == self._owner or (cache == _this_cache() and lease not in running):
                for left in api.containers(all=True, filters={"label": f"{PARTIAL_LABEL}={owner}"}):
                    with suppress(APIError):
                        api.remove_container(left["Id"], force=True, v=True)
                with suppress(APIError):
                    api.remove_image(image["Id"])

    @functools.cached_property
    def _owner(self) -> str:
        return f"{_this_cache()}/{hold_cache().name}/{uuid4().hex}"


def _this_cache() -> str:
    """A daemon may serve other users and machines, whose leases cannot be seen from here."""
    return hashlib.sha256(f"{socket.gethostname()} {cache_dir()}".encode()).hexdigest()[:16]
