"""An image in the daemon, and the fingerprint that names it everywhere."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import docker
from docker.errors import APIError, NotFound

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.progress import Progress
from jaxbake.runtime.docker.daemon import PLATFORM, daemon_errors, daemon_trouble

ALIAS_LABEL = "jaxbake.alias"
FALLBACK_LABEL = "jaxbake.fallback"

# The fields of an OCI image configuration. Docker adds others, which differ between its versions.
_RUNTIME_FIELDS = (
    "User",
    "ExposedPorts",
    "Env",
    "Entrypoint",
    "Cmd",
    "Volumes",
    "WorkingDir",
    "Labels",
    "StopSignal",
)
# How the daemon words a registry that it never reached, as against one that answered.
_NO_CONNECTION = (
    "dial tcp",
    "no such host",
    "tls handshake timeout",
    "while waiting for connection",
    "while awaiting headers",
    "proxyconnect",
)


class RegistryUnreachable(OutsideTrouble):
    """No connection could be made. An answer, even a refusal, is not this."""


@dataclass(frozen=True)
class Image:
    id: str  # a handle in this daemon only
    fingerprint: str
    labels: Mapping[str, str]
    tags: tuple[str, ...] = ()
    digests: tuple[str, ...] = ()  # repository@digest, where it was pulled or pushed
    platform: str = PLATFORM
    size: int = 0


def fingerprint(diff_ids: list[str], config: Mapping[str, Any]) -> str:
    runtime = {field: config[field] for field in _RUNTIME_FIELDS if config.get(field)}
    text = json.dumps(
        {"config": runtime, "layers": diff_ids}, sort_keys=True, separators=(",", ":")
    )
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def find_image(client: docker.DockerClient, reference: str) -> Image | None:
    with daemon_errors(f"looking for {reference}"):
        try:
            found = client.images.get(reference).attrs
        except NotFound:
            return None
    config = found.get("Config") or {}
    return Image(
        id=found["Id"],
        fingerprint=fingerprint(found["RootFS"].get("Layers") or [], config),
        labels=config.get("Labels") or {},
        tags=tuple(found.get("RepoTags") or ()),
        digests=tuple(found.get("RepoDigests") or ()),
        platform=f"{found['Os']}/{found['Architecture']}",
        size=found.get("Size") or 0,
    )


def get_image(client: docker.DockerClient, reference: str) -> Image:
    image = find_image(client, reference)
    if image is None:
        raise OutsideTrouble(f"The image {reference} has gone from Docker.", "Try again.")
    return image


def find_or_pull(client: docker.DockerClient, reference: str, progress: Progress) -> Image:
    image = find_image(client, reference)
    if image and image.platform == PLATFORM:
        return image
    if re.fullmatch(r"(sha256:)?[0-9a-f]{12,64}", reference):  # an id, which no registry knows
        raise BadInput(
            f"Docker has no {PLATFORM} image with the id {reference}.",
            "`docker images` lists those that it has.",
        )
    doing = f"pulling {reference}"
    with progress.step(f"Pulling {reference}"), daemon_errors(doing):
        try:
            for event in client.api.pull(reference, stream=True, decode=True, platform=PLATFORM):
                if "error" in event:
                    raise daemon_trouble(doing, event["error"])
                if "progress" not in event:
                    progress.detail(f"{event.get('id', '')} {event.get('status', '')}".strip())
        except APIError as error:
            raise registry_trouble(doing, str(error.explanation)) from error
    return get_image(client, reference)


def registry_trouble(doing: str, said: str) -> OutsideTrouble:
    if any(sign in said.lower() for sign in _NO_CONNECTION):
        return RegistryUnreachable(
            f"Docker could not reach the registry while {doing}: {said.strip()}",
            "Check the registry's name, the network and the daemon's proxy settings.",
        )
    return daemon_trouble(doing, said, "Check the name, and that `docker login` gives you access.")
