"""The `system` stage: the only part of an image that this engine takes from Docker."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import docker

from jaxbake.assemble.base.choice import BaseImage
from jaxbake.assemble.dockerfile_engine import system_stage
from jaxbake.cache.scratch import exclusive
from jaxbake.lock.model import Lock
from jaxbake.oci.blobs import StoredLayer, find_config, find_layer, store_config
from jaxbake.progress import Progress
from jaxbake.runtime.docker.daemon import daemon_errors
from jaxbake.runtime.docker.saving import oci_image
from jaxbake.runtime.docker.store import get_image


@dataclass(frozen=True)
class System:
    base_id: str
    diff_ids: tuple[str, ...]
    config: Mapping[str, Any]
    added: tuple[StoredLayer, ...] = ()  # the last layers, which the base does not have


def obtain_system(
    client: docker.DockerClient,
    lock: Lock,
    files: Mapping[str, bytes],
    steps: Sequence[str],
    base: BaseImage,
    progress: Progress,
) -> System:
    """Steps are run once and kept in the cache, so that cells with the same `apt` share layers."""
    with daemon_errors(f"reading {base.name}"):
        found = client.images.get(base.image.id).attrs
    plain = System(base.image.id, tuple(found["RootFS"]["Layers"]), found.get("Config") or {})
    if not steps and not plain.config.get("OnBuild"):
        return plain
    reads_context = any(re.match(r"(?i)(COPY|ADD) ", step) for step in steps)
    inputs = [base.image.fingerprint, steps, sorted(files.items()) if reads_context else None]
    key = hashlib.sha256(repr(inputs).encode()).hexdigest()
    with exclusive(key):
        while (system := _cached(key, plain)) is None:
            with system_stage(client, lock, files, base, progress) as image_id:
                saved = oci_image(client, get_image(client, image_id), progress)
            store_config(saved.config.path.read_bytes(), key)
        return system


def common_length(one: Sequence[str], other: Sequence[str]) -> int:
    same = [mine == theirs for mine, theirs in zip(one, other, strict=False)]
    return [*same, False].index(False)


def _cached(key: str, base: System) -> System | None:
    if (blob := find_config(key)) is None:
        return None
    document = json.loads(blob.path.read_bytes())
    diff_ids = document["rootfs"]["diff_ids"]
    added = [find_layer(each) for each in diff_ids[common_length(diff_ids, base.diff_ids) :]]
    if None in added:
        return None
    return System(base.base_id, tuple(diff_ids), document["config"], tuple(filter(None, added)))
