"""`docker build`, leaving nothing but the image that was asked for."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Any

import docker
import requests

from jaxbake.oci.tar import file_entries, stream_tar
from jaxbake.progress import Progress
from jaxbake.runtime.docker.daemon import daemon_errors
from jaxbake.runtime.docker.store import DockerStore
from jaxbake.runtime.docker.temporary import Temporaries
from jaxbake.runtime.errors import BuildFailed, DiskFull, is_disk_full, runtime_trouble
from jaxbake.runtime.model import DockerfileBuild, StoredImage

# Docker keeps these build arguments out of the image's history.
_PROXY_VARIABLE = re.compile(r"(https?|no)_proxy|(HTTPS?|NO)_PROXY")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Each in Docker's words, then in Podman's.
_STEP = re.compile(r"(?:Step \d+/\d+ :|(?:\[\d+/\d+\] )?STEP \d+(?:/\d+)?:) (\w+)")
_MADE = re.compile(r"-?--> ([0-9a-f]{11,12})")
_PODMANS_STATUS = re.compile(r"while running runtime: exit status (\d+)")


def build_dockerfile(store: DockerStore, build: DockerfileBuild, progress: Progress) -> StoredImage:
    log, entries = _BuildLog(store.temporary, progress), file_entries(build.context)

    def context() -> Iterator[bytes]:
        for chunk in stream_tar(entries):
            yield chunk
            advance(len(chunk))

    try:
        with daemon_errors("building"), ExitStack() as connection:
            size = sum(entry.size for entry in entries)
            with progress.step("Sending the files to Docker", size) as advance:
                events = _start(store.client, build, context(), connection)
            stage = f" the {build.target} stage" if build.target else ""
            with progress.step(f"Building{stage}"):
                result = log.follow(events)
    except BaseException:
        store.temporary.remove_steps(log.made, log.container)
        raise
    return store.get(result)


def may_pull(build: DockerfileBuild) -> bool:
    """Whether the Dockerfile names any image but the base and its own stages."""
    content = build.context[build.dockerfile]
    text = (content if isinstance(content, bytes) else content.read_bytes()).decode("latin-1")
    named = re.findall(r"(?im)(?:^\s*FROM\s+|\bfrom=)([^\s,]+)", text)
    stages = re.findall(r"(?im)^\s*FROM\s.*\sAS\s+(\S+)", text)
    return bool(build.base.config.get("OnBuild") or set(named) - {"$BASE", "${BASE}", *stages})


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
    """Reads the builder's output, and claims each image as soon as a step has made it."""

    def __init__(self, temporary: Temporaries, progress: Progress) -> None:
        self.temporary, self.progress = temporary, progress
        self.lines: deque[str] = deque(maxlen=30)
        self.made: list[str] = []
        self.container: str | None = None
        self._top = ""  # the image that the next step builds on
        self._only_names_a_base = False

    def follow(self, events: Iterable[dict[str, Any]]) -> str:
        last_stage = result = ""
        for event in events:
            if "error" in event:
                self.temporary.end_copy()
                raise self._failure(event)
            last_stage = event.get("aux", {}).get("ID", last_stage)
            for line in _COLOUR.sub("", event.get("stream", "")).splitlines():
                self._read(line.strip())
                if line.startswith("Successfully built"):
                    result = last_stage
        if not result:
            raise runtime_trouble("building", "its output ended before the image was done")
        return result

    def _failure(self, event: dict[str, Any]) -> Exception:
        output = "\n".join([event["error"], *self.lines])
        if is_disk_full(output):
            return DiskFull("building")
        said = _PODMANS_STATUS.search(event["error"])
        return BuildFailed(
            output, int(said[1]) if said else event.get("errorDetail", {}).get("code")
        )

    def _read(self, line: str) -> None:
        if running := re.fullmatch(r"---> Running in ([0-9a-f]{12})", line):
            self.container, self._only_names_a_base = running[1], False  # as for an ONBUILD
        elif made := _MADE.fullmatch(line):
            self._top = made[1]
            if not self._only_names_a_base:
                self.made.append(self._top)
                self.temporary.add_step(self._top)
            self.temporary.end_copy()
        elif step := _STEP.match(line):
            instruction = step[1].upper()
            self._only_names_a_base = instruction == "FROM"
            self.lines.clear()
            # Podman, whose lines start otherwise, does stop a COPY.
            if instruction in ("COPY", "ADD") and self._top in self.made and line[:4] == "Step":
                self.temporary.begin_copy(self._top)
            if instruction in ("RUN", "COPY"):
                self.progress.detail(line[:100])
        elif line and "intermediate container" not in line:
            self.lines.append(line)
