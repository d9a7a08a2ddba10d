"""The `dockerfile` engine: Docker builds the generated Dockerfile from files handed to it."""

import os
import re
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
import requests
from docker.errors import APIError, DockerException

from jaxbake.assemble.base.apt import base_for_dockerfile, unknown_packages
from jaxbake.assemble.base.choice import BaseImage
from jaxbake.assemble.downloads import cached_path, locked_wheels
from jaxbake.assemble.from_source import needs_compiler, source_failure
from jaxbake.assemble.python_tar import write_python_tar
from jaxbake.cache.scratch import scratch_dir
from jaxbake.errors import JaxbakeError
from jaxbake.lock.model import Lock
from jaxbake.oci.tar import Context, context_size, stream_context
from jaxbake.progress import Progress
from jaxbake.runtime.docker.daemon import PLATFORM, daemon_errors, daemon_trouble

# Docker keeps these build arguments out of the image's history.
_PROXY_VARIABLES = (
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CLEANUP_TRIES = 10


def build_with_dockerfile(
    client: docker.DockerClient,
    lock: Lock,
    files: Mapping[str, bytes],
    base: BaseImage,
    labels: dict[str, str],
    progress: Progress,
    commits: Mapping[str, Path],
) -> str:
    """Build from `files` (paths under images/) and the download cache. Returns the image's id."""
    log = _BuildLog(progress)
    with scratch_dir() as folder, daemon_errors("building"), ExitStack() as cleanup:
        base_id = _base(client, lock, files, base, progress, cleanup)
        with progress.step(f"Unpacking Python {lock.python.version}"):
            write_python_tar(lock.python, folder / "python.tar", lock.toolchain)
        context: Context = {
            **files,
            f"{lock.id}/downloads/python.tar": folder / "python.tar",
            **{f"{lock.id}/downloads/{w.file}": cached_path(w) for w in locked_wheels(lock)},
            **{f"{lock.id}/downloads/{name}": path for name, path in commits.items()},
        }
        cleanup.callback(log.remove_leftovers, client)
        with progress.step("Sending the files to Docker", context_size(context)) as advance:
            stream = stream_context(context, advance)
            events = _start(client, lock, stream, base_id, labels, cleanup)
        with progress.step("Building"):
            return log.follow(events)


@contextmanager
def system_stage(
    client: docker.DockerClient,
    lock: Lock,
    files: Mapping[str, bytes],
    base: BaseImage,
    progress: Progress,
) -> Iterator[str]:
    """Build only that stage, into an image that is gone afterwards."""
    log = _BuildLog(progress)
    with daemon_errors("building"), ExitStack() as cleanup:
        base_id = _base(client, lock, files, base, progress, cleanup)
        cleanup.callback(log.remove_leftovers, client)
        with progress.step("Building the system stage"):
            context = stream_context(files, lambda _: None)
            image_id = log.follow(_start(client, lock, context, base_id, {}, cleanup, "system"))
        log.result = ""
        yield image_id


def _base(
    client: docker.DockerClient,
    lock: Lock,
    files: Mapping[str, bytes],
    base: BaseImage,
    progress: Progress,
    cleanup: ExitStack,
) -> str:
    dockerfile = files[f"{lock.id}/Dockerfile"]
    with_apt = base_for_dockerfile(client, lock, dockerfile, base.image.id, progress)
    return cleanup.enter_context(with_apt)


def _start(
    client: docker.DockerClient,
    lock: Lock,
    context: Any,
    base_id: str,
    labels: dict[str, str],
    cleanup: ExitStack,
    target: str | None = None,
) -> Iterable[dict[str, Any]]:
    # Only `apt` uses the network, so no other build gives Docker a proxy's password.
    uses_apt = bool(lock.apt) or needs_compiler(lock)
    proxies = {n: os.environ[n] for n in _PROXY_VARIABLES if uses_apt and n in os.environ}

    # Hanging up is how a build is cancelled, and the SDK does not give out its connection.
    def hang_up_afterwards(response: requests.Response, **_: object) -> None:
        cleanup.enter_context(closing(response))

    client.api.hooks["response"].append(hang_up_afterwards)
    try:
        return client.api.build(
            fileobj=context,
            custom_context=True,
            dockerfile=f"{lock.id}/Dockerfile",
            buildargs={"BASE": base_id, **proxies},
            labels=labels,
            target=target,
            platform=PLATFORM,
            network_mode="host" if uses_apt else None,  # to reach what the host reaches
            use_config_proxy=uses_apt,
            nocache=True,  # so that every step's image is this build's own to remove
            rm=True,
            forcerm=True,
            decode=True,
        )
    finally:
        client.api.hooks["response"].remove(hang_up_afterwards)


class _BuildLog:
    """Reads the builder's output, and knows from it what the build has made."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.lines: deque[str] = deque(maxlen=30)
        self.made: list[str] = []
        self.containers: list[str] = []
        self.step = ""
        self.result = ""
        self.is_copying = False

    def follow(self, events: Iterable[dict[str, Any]]) -> str:
        last_stage = ""
        for event in events:
            if "error" in event:
                self.is_copying = False
                raise self._failure(event["error"])
            last_stage = event.get("aux", {}).get("ID", last_stage)
            for line in _COLOUR.sub("", event.get("stream", "")).splitlines():
                self._read(line.strip())
                if line.startswith("Successfully built"):
                    self.result = last_stage
        if not self.result:
            raise daemon_trouble("building", "its output ended before the image was done")
        return self.result

    def remove_leftovers(self, client: docker.DockerClient) -> None:
        """The builder keeps the `fetch` stage, and all of a failed build: gigabytes, unnamed."""
        with suppress(DockerException, requests.RequestException):
            for container in self.containers[-1:]:
                with suppress(APIError):
                    client.api.remove_container(container, force=True)
            # Hanging up does not stop a COPY, and its image is known only by its parent.
            for _ in range(_CLEANUP_TRIES if self.is_copying and self.made else 0):
                if not any(leaf.startswith(self.made[-1], 7) for leaf in self._leaves(client)):
                    break
                time.sleep(1)
            for _ in range(_CLEANUP_TRIES):
                held = [image for image in self._leaves(client) if not _remove(client, image)]
                if not held:
                    break
                time.sleep(1)  # a cancelled step holds its image for a moment
            for image in reversed(self.made):  # Docker keeps those that the result is made from
                if not self.result.startswith(f"sha256:{image}"):
                    _remove(client, image)

    def _leaves(self, client: docker.DockerClient) -> list[str]:
        """This build's unwanted images that no other is made from."""
        made = tuple(f"sha256:{short}" for short in self.made)
        return [
            image["Id"]
            for image in client.api.images(filters={"dangling": True})
            if image["Id"] != self.result
            and (image["Id"].startswith(made) or image.get("ParentId", "").startswith(made))
        ]

    def _read(self, line: str) -> None:
        if running := re.fullmatch(r"---> Running in ([0-9a-f]{12})", line):
            self.containers.append(running[1])
        elif made := re.fullmatch(r"---> ([0-9a-f]{12})", line):
            self.is_copying = False
            if " : FROM " not in self.step:
                self.made.append(made[1])
        elif re.match(r"Step \d+/\d+ : ", line):
            self.step, self.is_copying = line, " : COPY " in line
            self.lines.clear()
            if re.search(r" : (RUN|COPY) ", line):
                self.progress.detail(line[:100])
        elif line and "intermediate container" not in line:
            self.lines.append(line)

    def _failure(self, said: str) -> JaxbakeError:
        output = "\n".join([said, *self.lines])
        known = unknown_packages(output) or source_failure(output)
        return known or daemon_trouble("building", output)


def _remove(client: docker.DockerClient, image: str) -> bool:
    try:
        client.api.remove_image(image, noprune=True)  # pruning would take a base with no tag
    except APIError as error:
        return error.status_code == 404
    return True
