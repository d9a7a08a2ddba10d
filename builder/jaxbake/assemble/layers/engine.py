"""Downloading, writing and loading layers, all at once."""

import os
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import docker

from jaxbake.assemble.base.preflight import Machine, check_room
from jaxbake.assemble.base.system_stage import System
from jaxbake.assemble.downloads import Abandoned, Downloads, missing_files
from jaxbake.assemble.layers.recipe import LayerRecipe
from jaxbake.assemble.layers.workbench import Workbench
from jaxbake.assemble.tally import Tally
from jaxbake.cache.scratch import exclusive, scratch_dir
from jaxbake.errors import OutsideTrouble
from jaxbake.matrix import Cell
from jaxbake.oci.blobs import StoredLayer, drop_if_damaged, find_layer, store_config, store_layer
from jaxbake.oci.compression import DamagedStream
from jaxbake.oci.entries import write_tar
from jaxbake.progress import Progress, format_size
from jaxbake.runtime.docker.daemon import daemon_errors, daemon_trouble
from jaxbake.runtime.docker.loading import Loader, Written, has_containerd_store, is_local

_WRITERS = min(os.cpu_count() or 1, 8) + 1  # one of them mostly waits for a container
_BATCH_BYTES = 1_000_000_000  # the Engine holds a batch twice while it loads it
_PLAIN_BYTES_PER_WHEEL_BYTE = 2.2
_SPARE_BYTES = 10_000_000_000  # no plain tar is kept on a disk with less room than this

T = TypeVar("T")


class _LoadFailed(Exception):
    def __init__(self, trouble: OutsideTrouble) -> None:
        self.trouble = trouble


def build_layers(
    client: docker.DockerClient,
    cell: Cell,
    system: System,
    recipes: Sequence[LayerRecipe],
    runtime: Mapping[str, Any],
    machine: Machine,
    progress: Progress,
) -> str:
    """Returns the id of the image in the daemon."""

    def attempt(sends_whole: bool) -> str:
        with scratch_dir() as folder:
            build = _Build(client, system, recipes, sends_whole, folder, progress)
            return build.run(cell, runtime, machine)

    with daemon_errors("building"):
        try:
            return attempt(has_containerd_store(client))
        except _LoadFailed as failure:
            if "disk filled up" in failure.trouble.cause:
                raise failure.trouble from None
            progress.note(f"{failure.trouble.cause} Trying again with the whole image.")
        with progress.step("Checking the cached layers"):
            for layer in filter(None, (find_layer(recipe.key) for recipe in recipes)):
                drop_if_damaged(layer)
        try:
            return attempt(sends_whole=True)
        except _LoadFailed as failure:
            raise failure.trouble from None


class _Build:
    def __init__(
        self,
        client: docker.DockerClient,
        system: System,
        recipes: Sequence[LayerRecipe],
        sends_whole: bool,
        folder: Path,
        progress: Progress,
    ) -> None:
        self.client, self.recipes, self.folder, self.progress = client, recipes, folder, progress
        self.stop = threading.Event()
        self.loader = Loader(client, system, sends_whole, self._check_stop)
        self.cached = [find_layer(recipe.key) for recipe in recipes]
        self.unwritten = [r for r, layer in zip(recipes, self.cached, strict=True) if not layer]
        known = self.cached[: [*self.cached, None].index(None)]
        self.held = self.loader.held([layer for layer in known if layer])
        self.python_image: Future[str] = Future()
        self.done = Tally(sum(recipe.weight for recipe in [*self.unwritten, *recipes[self.held :]]))

    def run(self, cell: Cell, runtime: Mapping[str, Any], machine: Machine) -> str:
        missing = missing_files(file for recipe in self.unwritten for file in recipe.downloads)
        to_download = sum(file.size for file in missing)
        in_all = {file.sha256: file.size for recipe in self.recipes for file in recipe.downloads}
        self.progress.note(
            f"To download: {format_size(to_download)} of {format_size(sum(in_all.values()))}. "
            f"Of {len(self.recipes)} layers, {len(self.unwritten)} are not in the cache."
        )
        self._check_disk(machine, to_download)
        with ExitStack() as running:
            running.callback(self.loader.remove_partial_images)
            downloads = running.enter_context(Downloads(missing, cell, self.stop))
            pool = running.enter_context(ThreadPoolExecutor(_WRITERS + 1))
            running.callback(self.loader.remove_containers)
            running.callback(self.python_image.cancel)
            running.callback(self.stop.set)
            bench = Workbench(self.client, self.folder, downloads.path, self.python_image.result)
            layers: Future[list[Future[Written]]] = Future()
            loading = pool.submit(lambda: self._load(layers.result(), runtime))
            running.callback(layers.cancel)
            layers.set_result([pool.submit(self._write, recipe, bench) for recipe in self.recipes])
            jobs: list[Future[Any]] = [*downloads.jobs, *layers.result(), loading]
            if missing:
                with downloads.done.shown(self.progress, "Downloading"):
                    _await(downloads.jobs, jobs)
            with self.done.shown(self.progress, "Writing and loading layers"):
                _await([loading], jobs)
            return loading.result()

    def _check_disk(self, machine: Machine, to_download: int) -> None:
        sizes = [
            layer.plain_size if layer else recipe.weight * _PLAIN_BYTES_PER_WHEEL_BYTE
            for recipe, layer in zip(self.recipes, self.cached, strict=True)
        ][self.held :]
        in_passing = sum(sizes) if self.loader.sends_whole else max([0, *sizes]) + _BATCH_BYTES
        for_cache = to_download + sum(recipe.weight for recipe in self.unwritten)
        check_room(machine, for_cache, sum(sizes) + min(sum(sizes), in_passing))

    def _write(self, recipe: LayerRecipe, bench: Workbench) -> Written:
        self._check_stop()
        if cached := self.cached[self.recipes.index(recipe)]:
            return Written(recipe.title, cached)
        plain = self.folder / f"{recipe.key}.tar" if self._keeps_plain(recipe) else None
        with exclusive(recipe.key, self._check_stop):
            if stored := find_layer(recipe.key):  # another build wrote it meanwhile
                plain = None
            else:
                stored = self._store(recipe, bench, plain)
        self.done.advance(recipe.weight)
        return Written(recipe.title, stored, plain)

    def _keeps_plain(self, recipe: LayerRecipe) -> bool:
        room = shutil.disk_usage(self.folder).free - _SPARE_BYTES
        is_wanted = is_local(self.client) and not self.loader.sends_whole
        return is_wanted and room > recipe.weight * _PLAIN_BYTES_PER_WHEEL_BYTE

    def _store(self, recipe: LayerRecipe, bench: Workbench, plain: Path | None) -> StoredLayer:
        with (plain or Path(os.devnull)).open("wb") as file:

            def passing(chunk: bytes) -> None:
                self._check_stop()
                file.write(chunk)

            return store_layer(lambda w: write_tar(recipe.entries(bench), w), recipe.key, passing)

    def _load(self, jobs: Sequence[Future[Written]], runtime: Mapping[str, Any]) -> str:
        layers = [jobs[0].result()]
        if self.unwritten:
            self.python_image.set_result(_loading(lambda: self.loader.load_partial(layers)))
        counted = self.held
        while len(layers := layers + self._next_batch(jobs, len(layers))) < len(jobs):
            if self.loader.held([layer.stored for layer in layers]) < len(layers):
                self.progress.detail(f"loading up to {layers[-1].title}")
                _loading(lambda: self.loader.load_partial(layers))
            self.done.advance(sum(recipe.weight for recipe in self.recipes[counted : len(layers)]))
            counted = max(counted, len(layers))
        image_id, config = _loading(lambda: self.loader.load(layers, runtime))
        store_config(config, image_id)
        return image_id

    def _next_batch(self, jobs: Sequence[Future[Written]], start: int) -> list[Written]:
        if self.loader.sends_whole:
            return [job.result() for job in jobs[start:]]
        batch = [jobs[start].result()]
        for job in jobs[start + 1 :]:
            if not job.done() or sum(layer.stored.plain_size for layer in batch) > _BATCH_BYTES:
                break
            batch.append(job.result())
        return batch

    def _check_stop(self) -> None:
        if self.stop.is_set():
            raise Abandoned


def _loading(load: Callable[[], T]) -> T:
    try:
        return load()
    except OutsideTrouble as trouble:
        raise _LoadFailed(trouble) from trouble
    except DamagedStream as error:
        raise _LoadFailed(daemon_trouble("loading layers", f"{error}.")) from error


def _await(wanted: Sequence[Future[Any]], jobs: Sequence[Future[Any]]) -> None:
    """Wait for `wanted`, and raise as soon as any of `jobs` fails."""
    pending = set(jobs)
    while not all(job.done() and not job.exception() for job in wanted):
        finished, pending = wait(pending, return_when=FIRST_COMPLETED)
        for job in sorted(finished, key=jobs.index):
            job.result()
