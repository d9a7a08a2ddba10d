"""The image stores that answer behind Docker's API."""

from enum import Enum, auto

import docker

from jaxbake.runtime.docker.daemon import daemon_errors


class StoreKind(Enum):
    CLASSIC = auto()  # keeps tars; an image's id is its configuration's digest
    CONTAINERD = auto()  # keeps blobs; an image's id is its manifest's or index's digest
    PODMAN = auto()  # as the classic one, but it loads only whole images


def store_kind(client: docker.DockerClient) -> StoreKind:
    with daemon_errors("asking for its image store"):
        if "containerd.snapshotter" in str(client.info().get("DriverStatus")):
            return StoreKind.CONTAINERD
        is_podman = "Podman" in str(client.version().get("Components"))
    return StoreKind.PODMAN if is_podman else StoreKind.CLASSIC
