"""The daemon's images and tags."""

import functools
import hashlib
import re
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from uuid import uuid4

import docker
from docker.errors import APIError, NotFound
from docker.models.containers import Container

from jaxbake.cache.leases import gate, hold_cache, live_leases
from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.oci.blobs import store_config
from jaxbake.oci.image import Image, Layer
from jaxbake.oci.references import Reference, is_image_id
from jaxbake.places import cache_dir
from jaxbake.platforms import Platform
from jaxbake.progress import Progress
from jaxbake.runtime.docker.daemon import FAILURES, daemon_errors
from jaxbake.runtime.docker.loading import Loader
from jaxbake.runtime.docker.saving import saved_config, saved_layer
from jaxbake.runtime.errors import RegistryUnreachable, runtime_trouble
from jaxbake.runtime.model import StoredImage

PARTIAL_LABEL = "jaxbake.partial"  # on staged images, and through them on their containers
# How the daemon words a registry that it never reached, as against one that answered.
_NO_CONNECTION = re.compile(
    "(?i)dial tcp|no such host|tls handshake timeout|proxyconnect"
    "|while waiting for connection|while awaiting headers"
)


class DockerStore:
    def __init__(self, client: docker.DockerClient, progress: Progress) -> None:
        self.client, self.progress = client, progress
        self.loader = Loader(client, progress)
        self.temporary: dict[str, Callable[[], None]] = {}  # image id -> what removes it
        self._staged: dict[str, str] = {}  # fingerprint -> image id
        self._staging = threading.Lock()

    @property
    def is_incremental(self) -> bool:
        return self.loader.is_incremental

    @property
    def reads_tars(self) -> bool:
        return self.loader.is_incremental and self.loader.is_local

    def find(self, reference: str) -> StoredImage | None:
        with daemon_errors(f"looking for {reference}"):
            try:
                found = self.client.images.get(reference).attrs
            except NotFound:
                return None
        image_id, diff_ids = found["Id"], found["RootFS"].get("Layers") or []
        return StoredImage(
            platform=f"{found['Os']}/{found['Architecture']}",
            config=found.get("Config") or {},
            layers=tuple(
                Layer(
                    diff_id, functools.partial(saved_layer, self.client, image_id, diff_ids[:top])
                )
                for top, diff_id in enumerate(diff_ids, start=1)
            ),
            fetch_config=functools.partial(saved_config, self.client, image_id),
            id=image_id,
            tags=tuple(found.get("RepoTags") or ()),
            digests=tuple(found.get("RepoDigests") or ()),
            size=found.get("Size") or 0,
        )

    def get(self, reference: str) -> StoredImage:
        if (image := self.find(reference)) is None:
            raise OutsideTrouble(f"The image {reference} has gone from Docker.", "Try again.")
        return image

    def pull(self, reference: str, platform: Platform) -> StoredImage:
        if (image := self.find(reference)) and image.platform == platform.oci:
            return image
        if is_image_id(reference):  # which no registry knows
            raise BadInput(
                f"Docker has no {platform.oci} image with the id {reference}.",
                "`docker images` lists those that it has.",
            )
        doing, api = f"pulling {reference}", self.client.api
        with self.progress.step(f"Pulling {reference}"), daemon_errors(doing):
            try:
                for event in api.pull(reference, stream=True, decode=True, platform=platform.oci):
                    if "error" in event:
                        raise runtime_trouble(doing, event["error"])
                    if "progress" not in event:
                        said = f"{event.get('id', '')} {event.get('status', '')}"
                        self.progress.detail(said.strip())
            except APIError as error:
                raise registry_trouble(doing, str(error.explanation)) from error
        return self.get(reference)

    def registry_digest(self, reference: str) -> str:
        with daemon_errors(doing := f"asking for the digest of {reference}"):
            try:
                return self.client.images.get_registry_data(reference).id
            except APIError as error:
                raise registry_trouble(doing, str(error.explanation)) from error

    def held(self, diff_ids: Sequence[str]) -> int:
        return self.loader.held(diff_ids)

    def stage(self, image: Image) -> None:
        if self.is_incremental:
            self.id_of(image)

    def id_of(self, image: Image) -> str:
        """The daemon takes only whole images, so one that it lacks is loaded as a partial one."""
        if isinstance(image, StoredImage):
            return image.id
        if (key := image.fingerprint) not in self._staged:  # no waiting for another image's load
            with self._staging:
                if key not in self._staged:
                    labels = {**image.labels, PARTIAL_LABEL: self._owner}
                    partial = image.append((), {**image.config, "Labels": labels})
                    self._staged[key] = self.loader.load(partial)
        return self._staged[key]

    def load(self, image: Image) -> StoredImage:
        if isinstance(image, StoredImage):
            self.temporary.pop(image.id, None)
            return image
        with self.progress.step("Loading the image into Docker"):
            image_id = self.loader.load(image)
        store_config(image.config_file(self.progress), image_id)  # else a push would save it all
        return self.get(image_id)

    def commit(self, container: Container, parent: Image) -> StoredImage:
        """With the parent's settings: Docker would keep the job's."""
        kept = {name: parent.config.get(name) or [] for name in ("Env", "Entrypoint", "Cmd")}
        image_id = str(container.commit(conf=kept | {"User": parent.config.get("User")}).id)
        self.temporary[image_id] = lambda: self.client.api.remove_image(image_id, noprune=True)
        return self.get(image_id)

    def tag(self, image: StoredImage, reference: str) -> None:
        named = Reference.parse(reference, "tag")
        with daemon_errors("tagging"):
            self.client.api.tag(image.id, named.repository, named.tag, force=True)

    def untag(self, reference: str) -> None:
        with daemon_errors("removing tags"), suppress(NotFound):
            self.client.api.remove_image(reference, force=True)

    def clean_up(self) -> None:
        while self.temporary:
            with suppress(*FAILURES):  # an image that was built on it may still need it
                self.temporary.popitem()[1]()
        with suppress(*FAILURES):
            self._remove_partial_images()
        self._staged.clear()
        self.loader = Loader(self.client, self.progress)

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


def registry_trouble(doing: str, said: str) -> OutsideTrouble:
    if _NO_CONNECTION.search(said):
        return RegistryUnreachable(
            f"Docker could not reach the registry while {doing}: {said.strip()}",
            "Check the registry's name, the network and the daemon's proxy settings.",
        )
    return runtime_trouble(doing, said, "Check the name, and that `docker login` gives you access.")


def _this_cache() -> str:
    """A daemon may serve other users and machines, whose leases cannot be seen from here."""
    return hashlib.sha256(f"{socket.gethostname()} {cache_dir()}".encode()).hexdigest()[:16]
