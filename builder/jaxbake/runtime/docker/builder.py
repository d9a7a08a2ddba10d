"""`docker build`, leaving nothing but the image that was asked for."""

import os
import re
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from typing import Any

import docker
import requests
from docker.errors import APIError

from jaxbake.oci.tar import file_entries, stream_tar
from jaxbake.progress import Progress
from jaxbake.runtime.docker.daemon import FAILURES, daemon_errors
from jaxbake.runtime.docker.store import DockerStore
from jaxbake.runtime.errors import BuildFailed, DiskFull, is_disk_full, runtime_trouble
from jaxbake.runtime.model import DockerfileBuild, StoredImage

# Docker keeps these build arguments out of the image's history.
_PROXY_VARIABLE = re.compile(r"(https?|no)_proxy|(HTTPS?|NO)_PROXY")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CLEANUP_TRIES = 10


def build_dockerfile(store: DockerStore, build: DockerfileBuild, progress: Progress) -> StoredImage:
    log, entries = _BuildLog(progress), file_entries(build.context)

    def context() -> Iterator[bytes]:
        for chunk in stream_tar(entries):
            yield chunk
            advance(len(chunk))

    def discard() -> None:
        log.result = ""
        log.remove_leftovers(store.client)

    with daemon_errors("building"), ExitStack() as cleanup:
        cleanup.callback(log.remove_leftovers, store.client)
        with progress.step("Sending the files to Docker", sum(e.size for e in entries)) as advance:
            events = _start(store.client, build, context(), cleanup)
        with progress.step(f"Building the {build.target} stage" if build.target else "Building"):
            store.temporary.images[log.follow(events)] = discard
    return store.get(log.result)


def _start(
    client: docker.DockerClient, build: DockerfileBuild, context: Any, cleanup: ExitStack
) -> Iterable[dict[str, Any]]:
    proxies = {
        n: v for n, v in os.environ.items() if build.network and _PROXY_VARIABLE.fullmatch(n)
    }

    # Hanging up is how a build is cancelled, and the SDK does not give out its connection.
    def hang_up_afterwards(response: requests.Response, **_: object) -> None:
        cleanup.enter_context(closing(response))

    client.api.hooks["response"].append(hang_up_afterwards)
    try:
        return client.api.build(
            fileobj=context,
            custom_context=True,
            dockerfile=build.dockerfile,
            buildargs={"BASE": build.base.id, **proxies},
            labels=dict(build.labels),
            target=build.target,
            platform=build.base.platform,
            network_mode="host" if build.network else None,
            use_config_proxy=build.network,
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
                output = "\n".join([event["error"], *self.lines])
                if is_disk_full(output):
                    raise DiskFull("building")
                raise BuildFailed(output, event.get("errorDetail", {}).get("code"))
            last_stage = event.get("aux", {}).get("ID", last_stage)
            for line in _COLOUR.sub("", event.get("stream", "")).splitlines():
                self._read(line.strip())
                if line.startswith("Successfully built"):
                    self.result = last_stage
        if not self.result:
            raise runtime_trouble("building", "its output ended before the image was done")
        return self.result

    def remove_leftovers(self, client: docker.DockerClient) -> None:
        """The builder keeps the `fetch` stage, and all of a failed build: gigabytes, unnamed."""
        with suppress(*FAILURES):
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


def _remove(client: docker.DockerClient, image: str) -> bool:
    try:
        client.api.remove_image(image, noprune=True)  # pruning would take a base with no tag
    except APIError as error:
        return error.status_code == 404
    return True
