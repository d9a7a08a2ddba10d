"""Lock -> Image."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import docker

from jaxbake.assemble.base import preflight
from jaxbake.assemble.base.choice import BaseImage
from jaxbake.assemble.base.system_libraries import check_system_libraries
from jaxbake.assemble.base.system_stage import obtain_system
from jaxbake.assemble.dockerfile_engine import build_with_dockerfile
from jaxbake.assemble.downloads import download, locked_wheels, missing_files
from jaxbake.assemble.from_source import git_archives, with_built_wheels
from jaxbake.assemble.layers.config import runtime_config
from jaxbake.assemble.layers.engine import build_layers
from jaxbake.assemble.layers.recipe import engine_checksum, plan_layers
from jaxbake.assemble.layers.template import system_steps
from jaxbake.assemble.records import BuildRecord, built_images, save_record
from jaxbake.lock.model import Lock
from jaxbake.matrix import Cell
from jaxbake.oci.blobs import find_config, find_layer
from jaxbake.progress import Progress, format_size
from jaxbake.render.cell_files import cell_files, recipe_checksum, script_files
from jaxbake.runtime.docker.daemon import daemon_errors
from jaxbake.runtime.docker.saving import layers_of
from jaxbake.runtime.docker.store import ALIAS_LABEL, FALLBACK_LABEL, Image, get_image
from jaxbake.spec.settings import RECIPE_LABEL


class Engine(StrEnum):
    LAYERS = "layers"
    DOCKERFILE = "dockerfile"


@dataclass(frozen=True)
class BuildOrder:
    cell: Cell
    lock: Lock
    asked_base: str
    base: BaseImage
    alias: str = ""  # the short tag that the image gets once it is verified
    engine: Engine = Engine.LAYERS
    needs_blobs: bool = False  # it will be pushed or exported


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
    steps = system_steps(rendered["Dockerfile"], lock) if order.engine == Engine.LAYERS else None
    if steps is None and order.engine == Engine.LAYERS:
        progress.warn(
            "The template is edited past its `system` stage, so the slower dockerfile engine "
            "builds this image. `--engine dockerfile` says so without this notice."
        )
    inputs = _checksum(files, labels, order.base, "" if steps is None else engine_checksum())
    same = [image for record, image in built_images(client, lock) if record.inputs == inputs]
    # Layers that came back from Docker would be compressed anew, and get other digests.
    if same and (steps is None or not order.needs_blobs or _is_cached(client, same[0], order.base)):
        progress.note("Nothing has changed since this image was built.")
        image_id = same[0].id
    else:
        machine = preflight.probe(client, order.base)
        preflight.check_can_run(machine, lock)
        if lock.libraries == "system":
            check_system_libraries(client, order.cell, lock, files, order.base, progress)
        if steps is None:
            _gather(machine, order, progress)
            commits = git_archives(lock, order.cell)
            image_id = build_with_dockerfile(
                client, lock, files, order.base, labels, progress, commits
            )
        else:
            system = obtain_system(client, lock, files, steps, order.base, progress)
            runtime = runtime_config(system, lock, labels)

            def load(contents: Lock = lock) -> str:
                recipes = plan_layers(contents, files, len(system.diff_ids))
                return build_layers(client, order.cell, system, recipes, runtime, machine, progress)

            with with_built_wheels(
                client, order.cell, lock, files, system.diff_ids, load, progress
            ) as whole:
                image_id = load(whole)
    save_record(lock, BuildRecord(base=order.asked_base, inputs=inputs, image_id=image_id))
    return get_image(client, image_id)


def _is_cached(client: docker.DockerClient, image: Image, base: BaseImage) -> bool:
    with daemon_errors("looking for the image"):
        own = set(layers_of(client, image.id)) - set(layers_of(client, base.image.id))
    return bool(find_config(image.id)) and all(map(find_layer, own))


def _gather(machine: preflight.Machine, order: BuildOrder, progress: Progress) -> None:
    with progress.step("Checking the download cache"):
        missing = missing_files([*order.lock.conda_packages, *locked_wheels(order.lock)])
    to_download = sum(file.size for file in missing)
    progress.note(
        f"To download: {format_size(to_download)} of {format_size(order.lock.download_size)}."
    )
    preflight.check_disk(machine, order.lock, to_download)
    download(missing, order.cell, progress)


def _checksum(
    files: Mapping[str, bytes], labels: Mapping[str, str], base: BaseImage, engine: str
) -> str:
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    text = json.dumps([hashes, labels, base.image.fingerprint, engine], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()
