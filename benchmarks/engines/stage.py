"""What every way of building gets, and none is timed for."""

import functools
import json
import os
import platform
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import httpx
from docker.errors import APIError

from jaxbake.assemble.base.bootstrap import download_packages
from jaxbake.assemble.downloads import cached_path, download, missing_files
from jaxbake.cli.progress import LogProgress
from jaxbake.matrix import load_matrix
from jaxbake.oci.compression import read_chunks
from jaxbake.render.store import stored_locks
from jaxbake.runtime.docker.daemon import connect
from jaxbake.verify.simulator.compiler import wheel_for
from support.images import derived_image, get_image
from support.internals import LAUNCHER, make_bootstrap
from support.registry import free_port
from support.small_project import CELL, ROOT, SmallProject

IMAGES = ("first", "second")
SECOND_JAX = "0.7.2"
NEEDED_BYTES = 25e9  # where Docker has its data on the same disk


def say(text):
    print(f"{time.strftime('%H:%M:%S')} {text}", file=sys.stderr, flush=True)


def run(command, **options):
    ended = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if ended.returncode:
        raise RuntimeError(f"{command} failed:\n{(ended.stdout + ended.stderr)[-3000:]}")
    return ended.stdout


def seconds_of(work):
    os.sync()  # so that nobody pays for writing out what came before
    started = time.monotonic()
    work()
    return time.monotonic() - started


@dataclass
class Registry:
    host: str
    folder: Path

    def megabytes(self):
        return sum(blob.stat().st_size for blob in self.folder.glob("**/blobs/**/data")) / 1e6

    def last_layer_time(self, digest):
        """When the registry had all the layers of this manifest, by its own files."""
        [manifest] = self.folder.glob(f"**/blobs/sha256/*/{digest.partition(':')[2]}/data")
        [links] = self.folder.glob("**/_layers")
        layers = [each["digest"] for each in json.loads(manifest.read_bytes())["layers"]]
        return max((links / it.replace(":", "/") / "link").stat().st_mtime for it in layers)


class Stage(ExitStack):
    def __init__(self, folder, is_small):
        super().__init__()
        self.folder, self.is_small = folder, is_small
        self.project, self.wheels = folder / "project", folder / "wheels"
        self.downloads, self.environment = folder / "downloads", dict(os.environ)
        # As for an installed jaxbake, whose modules have their bytecode.
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)
        if not is_small and (free := shutil.disk_usage(folder).free) < NEEDED_BYTES:
            sys.exit(
                f"{folder} has {free / 1e9:.0f} GB free, and this needs {NEEDED_BYTES / 1e9:.0f}."
            )
        os.environ["JAXBAKE_RUNTIME"] = "docker"
        self.client = connect()
        self.bootstrap = get_image(self.client, make_bootstrap())
        self.jaxbake = self._small_project() if is_small else self._real_project()
        matrix = load_matrix(self.project / "matrix.yaml")
        self.locks = list(stored_locks(matrix, matrix.cells).values())
        for cell, lock in zip(matrix.cells, self.locks, strict=True):
            self._gather(cell, lock)
        self._registry_program = shutil.which("docker-registry") or self.from_debian(
            "docker-registry"
        )

    def from_debian(self, name):
        """The program of that name from the package of that name, without installing it."""
        place = self.folder / name
        [deb] = [d for d in download_packages(place, [name]) if d.name.startswith(f"{name}_")]
        run(["dpkg-deb", "--extract", deb, place / "root"])
        return next(
            path
            for path in (place / "root/usr").rglob(name)
            if os.access(path, os.X_OK) and path.is_file()
        )

    def from_conda_forge(self, name):
        """The program of that name from the package of that name."""
        prefix = self.folder / name
        run(["micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", "--no-deps", name])
        return prefix / "bin" / name

    def served(self, base):
        """The base in a registry of its own, for the ways that have no Docker."""
        reference = f"{self._bases.host}/bench:{uuid4().hex}"
        run(["docker", "tag", base, reference])
        run(["docker", "push", reference])
        run(["docker", "rmi", reference])
        return reference

    @functools.cached_property
    def _bases(self):
        return self.enter_context(self.new_registry("bases"))

    def warm_page_cache(self):
        for wheel in self.wheels.iterdir():
            for _ in read_chunks(wheel):
                pass

    @contextmanager
    def new_base(self, files=None, script="true", changes=()):
        """With a layer that nothing else has, so that Docker holds no layer above it."""
        name = f"127.0.0.1:{free_port()}/bench-base"  # so that no public registry is asked for it
        files = {f"/etc/bench-{uuid4().hex}": b"", **(files or {})}
        with derived_image(self.client, self.bootstrap, files, script, changes) as image:
            self.client.api.tag(image.id, name)
            yield name

    @contextmanager
    def new_registry(self, name="registry"):
        """An empty one. The images that are tagged for it go with it."""
        registry = Registry(f"127.0.0.1:{free_port()}", self.folder / name)
        settings = {
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": str(registry.folder)}},
            "http": {"addr": registry.host},
        }
        (self.folder / f"{name}.yaml").write_text(json.dumps(settings))
        command = [self._registry_program, "serve", self.folder / f"{name}.yaml"]
        try:
            with serving(command, f"http://{registry.host}/v2/"):
                yield registry
        finally:
            self.remove_images(f"{registry.host}/bench")
            shutil.rmtree(registry.folder, ignore_errors=True)

    def remove_images(self, repository):
        for image_id in set(self.client.api.images(repository, quiet=True)):
            with suppress(APIError):
                self.client.api.remove_image(image_id, force=True)

    def _small_project(self):
        SmallProject.create(self.project, {"name": "first"}, {"name": "second"})
        self.environment["STAND_IN_PACKAGE"] = str(self.project / "package")
        return [sys.executable, "-c", LAUNCHER]

    def _real_project(self):
        """The default CUDA 12.3 cell with its committed lock, and the same with another JAX."""
        [first] = [
            cell.entry() for cell in load_matrix(ROOT / "matrix.yaml").cells if cell.id == CELL
        ]
        shutil.copytree(ROOT / "images" / CELL, self.project / "images" / CELL)
        document = {"images": [first, first | {"jax": SECOND_JAX}]}
        (self.project / "matrix.yaml").write_text(json.dumps(document))
        second = self.project / "images" / CELL.replace(first["jax"], SECOND_JAX)
        # Locking keeps what pins it can, so only JAX moves.
        lock = json.loads((ROOT / "images" / CELL / "lock.json").read_text())
        second.mkdir()
        (second / "lock.json").write_text(json.dumps(lock | {"id": second.name}))
        jaxbake = [sys.executable, "-m", "jaxbake"]
        run([*jaxbake, "lock"], cwd=self.project)
        return jaxbake

    def _gather(self, cell, lock):
        """Through the user's own cache, so that a second run downloads nothing."""
        files = [*lock.python.packages, *lock.main.wheels]
        download(missing_files(files), cell, LogProgress())
        compiler, its_cell = wheel_for(platform.system(), platform.machine())  # the simulator's
        download(missing_files([compiler]), its_cell, LogProgress())
        files.append(compiler)
        downloads = self.downloads
        for folder in (downloads, self.wheels):
            folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            if not (downloads / file.sha256).exists():
                shutil.copyfile(cached_path(file), downloads / file.sha256)
                os.link(downloads / file.sha256, self.wheels / file.file)


@contextmanager
def serving(command, url):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(300):
                with suppress(httpx.TransportError):
                    httpx.get(url, trust_env=False)
                    break
                time.sleep(0.1)
            else:
                raise RuntimeError(f"{command} did not start")
            yield
        finally:
            server.terminate()
