"""Getting layers into the Engine while later ones are still being written.

`docker load` takes only whole images, so each batch of layers is loaded as a partial image, and
the next leaves out what that one brought.
"""

import hashlib
import re
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import docker
import requests
from docker.errors import DockerException

from jaxbake.assemble.base.system_stage import System, common_length
from jaxbake.assemble.layers.config import image_config
from jaxbake.cache.leases import gate, hold_cache, live_leases
from jaxbake.oci.blobs import StoredLayer, store_config
from jaxbake.oci.compression import inflate_file, read_chunks
from jaxbake.oci.layout import (
    Member,
    Named,
    blob_name,
    load_manifest,
    stream_archive,
    whole_archive,
)
from jaxbake.oci.manifest import OciImage, canonical_json, digest_of
from jaxbake.places import cache_dir
from jaxbake.progress import Progress
from jaxbake.runtime.docker.daemon import daemon_errors, daemon_trouble
from jaxbake.runtime.docker.saving import held_images, oci_image
from jaxbake.runtime.docker.store import get_image

PARTIAL_LABEL = "jaxbake.partial"
_DOING = "loading layers"


@dataclass(frozen=True)
class Written:
    title: str
    stored: StoredLayer
    plain: Path | None = None  # the tar as it passed by, which spares inflating the blob


def has_containerd_store(client: docker.DockerClient) -> bool:
    return "containerd.snapshotter" in str(client.info().get("DriverStatus"))


def is_local(client: docker.DockerClient) -> bool:
    return client.api.base_url in ("http+docker://localhost", "http+docker://localnpipe")


class Loader:
    def __init__(
        self,
        client: docker.DockerClient,
        system: System,
        sends_whole: bool,
        check_stop: Callable[[], None],
    ) -> None:
        self.client, self.system, self.check_stop = client, system, check_stop
        self.sends_whole = sends_whole
        self._owner = f"{_this_cache()}/{hold_cache().name}/{uuid4().hex}"
        self._chains = [] if sends_whole else list(held_images(client).values())

    def held(self, layers: Sequence[StoredLayer]) -> int:
        """How many of these, from the first on, the Engine has above the system stage."""
        wanted = [*self.system.diff_ids, *(layer.diff_id for layer in layers)]
        return max(0, self._longest_held(wanted) - len(self.system.diff_ids))

    def load_partial(self, layers: Sequence[Written]) -> str:
        environment = self.system.config.get("Env") or []
        labels = {**(self.system.config.get("Labels") or {}), PARTIAL_LABEL: self._owner}
        return self.load(layers, {"Env": environment, "Labels": labels})[0]

    def load(self, layers: Sequence[Written], runtime: Mapping[str, Any]) -> tuple[str, bytes]:
        """Returns the image's id and configuration."""
        named = [(layer.title, layer.stored.diff_id) for layer in layers]
        config = image_config(self.system, named, runtime)
        members = self._whole(layers, config) if self.sends_whole else self._lacking(layers, config)
        with daemon_errors(_DOING):
            image_id = self._send(members)
        if not self.sends_whole:
            self._chains.append([*self.system.diff_ids, *(diff_id for _, diff_id in named)])
        for plain in filter(None, (layer.plain for layer in layers)):
            plain.unlink(missing_ok=True)
        return image_id, config

    def remove_partial_images(self) -> None:
        """This build's, and those that a killed one left: they may have served this one first."""
        with gate():
            running = {folder.name for folder in live_leases()}
        with suppress(DockerException, requests.RequestException):
            for image in self.client.api.images(filters={"label": PARTIAL_LABEL}):
                owner = image["Labels"][PARTIAL_LABEL]
                cache, _, lease = owner.rpartition("/")[0].partition("/")
                if owner == self._owner or (cache == _this_cache() and lease not in running):
                    self.remove_containers(owner)
                    with suppress(DockerException):
                        self.client.api.remove_image(image["Id"])

    def remove_containers(self, owner: str = "") -> None:
        """They inherit the label of their partial image."""
        api, label = self.client.api, f"{PARTIAL_LABEL}={owner or self._owner}"
        with suppress(DockerException, requests.RequestException):
            for container in api.containers(all=True, filters={"label": label}):
                with suppress(DockerException):
                    api.remove_container(container["Id"], force=True, v=True)

    def _longest_held(self, diff_ids: Sequence[str]) -> int:
        return max((common_length(diff_ids, chain) for chain in self._chains), default=0)

    def _lacking(self, layers: Sequence[Written], config: bytes) -> dict[str, Member]:
        diff_ids = [*self.system.diff_ids, *(layer.stored.diff_id for layer in layers)]
        own = [*(Written("", layer) for layer in self.system.added), *layers]
        lacking = own[max(0, self._longest_held(diff_ids) - (len(diff_ids) - len(own))) :]
        manifest = canonical_json([load_manifest(digest_of(config), diff_ids)])
        return {
            **{blob_name(layer.stored.diff_id): self._member(layer) for layer in lacking},
            blob_name(digest_of(config)): Member.of(config),
            "manifest.json": Member.of(manifest),
        }

    def _member(self, layer: Written) -> Member:
        """The Engine inflates several times slower than ISA-L, so only a network gets gzip."""
        stored, plain = layer.stored, layer.plain
        if not is_local(self.client):
            return Member.of(stored.blob)
        if plain and plain.exists():
            return Member(stored.plain_size, lambda: read_chunks(plain))
        return Member(stored.plain_size, lambda: inflate_file(stored.path))

    def _whole(self, layers: Sequence[Written], config: bytes) -> dict[str, Member]:
        base = oci_image(self.client, get_image(self.client, self.system.base_id), Progress())
        own = [*self.system.added, *(layer.stored for layer in layers)]
        of_base = len(self.system.diff_ids) - len(self.system.added)
        blobs = [*base.layers[:of_base], *(layer.blob for layer in own)]
        return whole_archive([Named(OciImage.of(store_config(config, digest_of(config)), blobs))])

    def _send(self, members: Mapping[str, Member]) -> str:
        def chunks() -> Iterator[bytes]:
            for chunk in stream_archive(members):
                self.check_stop()
                yield chunk

        said = ""
        for event in self.client.api.load_image(chunks(), quiet=True):  # type: ignore[no-untyped-call]
            if "error" in event:
                raise daemon_trouble(_DOING, event["error"])
            said += event.get("stream", "")
        loaded = re.search(r"Loaded image ID: (sha256:[0-9a-f]{64})", said)
        if loaded is None or "Error unpacking" in said:
            raise daemon_trouble(_DOING, said or "it named no image")
        return loaded[1]


def _this_cache() -> str:
    """A daemon may serve other users and machines, whose leases cannot be seen from here."""
    return hashlib.sha256(f"{socket.gethostname()} {cache_dir()}".encode()).hexdigest()[:16]
