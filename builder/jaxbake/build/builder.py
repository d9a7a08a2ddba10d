"""Lock -> Image."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass

import docker

from jaxbake.build import preflight
from jaxbake.build.base import BaseImage
from jaxbake.build.dockerfile_engine import build_with_dockerfile
from jaxbake.build.downloads import download, missing_files
from jaxbake.build.image import ALIAS_LABEL, FALLBACK_LABEL, Image, get_image
from jaxbake.build.records import BuildRecord, built_images, save_record
from jaxbake.lock import Lock
from jaxbake.matrix import Cell
from jaxbake.progress import Progress, format_size
from jaxbake.render import cell_files, script_files
from jaxbake.render.cell_files import recipe_checksum
from jaxbake.render.settings import RECIPE_LABEL


@dataclass(frozen=True)
class BuildOrder:
    cell: Cell
    lock: Lock
    asked_base: str
    base: BaseImage
    alias: str = ""  # the short tag that the image gets once it is verified


def build_image(client: docker.DockerClient, order: BuildOrder, progress: Progress) -> Image:
    """Build an image with no tag, or find the one that the same inputs gave before."""
    lock = order.lock
    rendered = cell_files(lock, order.cell.folder)
    files = script_files() | {f"{lock.id}/{name}": text for name, text in rendered.items()}
    labels = {
        "org.opencontainers.image.base.name": order.base.name,
        "org.opencontainers.image.base.digest": order.base.digest,
        ALIAS_LABEL: order.alias,
        RECIPE_LABEL: recipe_checksum(lock, order.cell.folder),
        FALLBACK_LABEL: str(order.base.is_fallback).lower(),
    }
    inputs = _checksum(files, labels, order.base)
    for record, image in built_images(client, lock):
        if record.inputs == inputs:
            progress.note("Nothing has changed since this image was built.")
            image_id = image.id
            break
    else:
        _gather(client, order, progress)
        image_id = build_with_dockerfile(client, lock, files, order.base, labels, progress)
    save_record(lock, BuildRecord(base=order.asked_base, inputs=inputs, image_id=image_id))
    return get_image(client, image_id)


def _gather(client: docker.DockerClient, order: BuildOrder, progress: Progress) -> None:
    machine = preflight.probe(client, order.base)
    preflight.check_can_run(machine, order.lock)
    with progress.step("Checking the download cache"):
        missing = missing_files(order.lock)
    to_download = sum(file.size for file in missing)
    progress.note(
        f"To download: {format_size(to_download)} of {format_size(order.lock.download_size)}."
    )
    preflight.check_disk(machine, order.lock, to_download)
    download(missing, order.cell, progress)


def _checksum(files: Mapping[str, bytes], labels: Mapping[str, str], base: BaseImage) -> str:
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    text = json.dumps([hashes, labels, base.image.fingerprint], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()
