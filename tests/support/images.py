"""Making and running images through the Docker SDK, with none of jaxbake's own code."""

import fcntl
import hashlib
import io
import json
import os
import platform
import tarfile
import tempfile
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from docker.errors import NotFound
from docker.types import LogConfig

_FINGERPRINTED = ("User", "ExposedPorts", "Env", "Entrypoint", "Cmd", "Volumes", "WorkingDir")
_FINGERPRINTED += ("Labels", "StopSignal")


@dataclass(frozen=True)
class DockerImage:
    id: str
    tags: tuple[str, ...]
    layers: tuple[str, ...]  # diff ids
    config: dict

    @property
    def labels(self):
        return self.config.get("Labels") or {}

    @property
    def fingerprint(self):
        return fingerprint(self.layers, self.config)


@dataclass(frozen=True)
class Exit:
    status: int
    stdout: str
    stderr: str


def fingerprint(diff_ids, config):
    """The released formula, stated apart from jaxbake's so that a change to that one shows."""
    runtime = {field: config[field] for field in _FINGERPRINTED if config.get(field)}
    document = {"config": runtime, "layers": diff_ids}
    text = json.dumps(document, sort_keys=True, separators=(",", ":"))
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def bootstrap_system():
    """Such as `debian12`: the OS in the tags of images on the `bootstrap` base."""
    release = platform.freedesktop_os_release()
    return release["ID"] + release.get("VERSION_ID", "")


def get_image(client, reference):
    found = client.api.inspect_image(reference)
    tags, layers = found["RepoTags"] or (), found["RootFS"]["Layers"]
    return DockerImage(found["Id"], tuple(tags), tuple(layers), found["Config"])


def remove_image(client, reference):
    with suppress(NotFound):
        is_large = client.api.inspect_image(reference).get("Size", 0) > 1e9
        with pausing_large_removals(fcntl.LOCK_EX) if is_large else nullcontext():
            client.api.remove_image(reference, force=True)


@contextmanager
def pausing_large_removals(mode=fcntl.LOCK_SH):
    """In every test process. Docker answers little else while it removes a large image."""
    with Path(tempfile.gettempdir(), f"jaxbake-removals-{os.getuid()}").open("w") as file:
        fcntl.flock(file, mode)
        yield


def once_cancelled(client, contents):
    """Containers and images, once Docker has removed the container of a cancelled build step.

    It does so by itself, a moment after the client hangs up. jaxbake's own get no such moment.
    """
    containers, images = contents
    listed = client.api.containers(all=True)
    own = {it["Id"] for it in listed if it["Names"][0].startswith("/jaxbake-")}
    for container in containers - own:
        with suppress(NotFound):
            client.api.wait(container, timeout=60, condition="removed")
    return containers & own, images


@contextmanager
def container_of(client, image, script, **options):
    """A container with no network, not yet started, that is gone afterwards."""
    container = client.containers.create(
        image.id,
        entrypoint=["/bin/sh", "-c", script],
        network_mode="none",
        log_config=LogConfig(type="json-file"),
        use_config_proxy=False,
        **options,
    )
    try:
        yield container
    finally:
        container.remove(force=True, v=True)


def run_in(client, image, script, seconds=600, **options):
    with container_of(client, image, script, **options) as container:
        return _run(container, seconds)


@contextmanager
def derived_image(client, parent, files=None, script="true", changes=(), archive=None):
    """A child of `parent` with these files, or this tar stream, added and this script run."""
    with container_of(client, parent, f"set -e\n{script}") as container:
        container.put_archive("/", archive or _tar(files or {}))
        ended = _run(container, seconds=600)
        assert ended.status == 0, ended
        image_id = container.commit(changes=list(changes), conf={"Entrypoint": []}).id
    try:
        yield get_image(client, image_id)
    finally:
        remove_image(client, image_id)


def _run(container, seconds):
    container.start()
    status = container.wait(timeout=seconds)["StatusCode"]
    stdout, stderr = container.logs(stderr=False), container.logs(stdout=False)
    return Exit(status, stdout.decode(errors="replace"), stderr.decode(errors="replace"))


def _tar(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, content in files.items():
            member = tarfile.TarInfo(path.lstrip("/"))
            member.size, member.mode = len(content), 0o755
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()
