"""Talking to Docker, with its failures turned into messages."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import docker
import requests
import urllib3
from docker.context import ContextAPI
from docker.context.config import get_current_context_name
from docker.credentials.errors import StoreError
from docker.errors import APIError, DockerException
from docker.models.containers import Container
from docker.types import LogConfig

from jaxbake.errors import OutsideTrouble

PLATFORM = "linux/amd64"
# The daemon is silent while it copies or commits gigabytes.
_ANSWER_SECONDS = 3600
_FAILURES = (DockerException, StoreError, requests.RequestException, urllib3.exceptions.HTTPError)


@dataclass(frozen=True)
class Outcome:
    """How a container ended. `status` is None if it ran out of time."""

    status: int | None
    stdout: str
    stderr: str


def connect() -> docker.DockerClient:
    """The daemon that the `docker` command would use."""
    place = "the current Docker context"
    try:
        place = _address()
        client = docker.from_env(timeout=20, use_ssh_client=True)
        system = client.info()["OSType"]
    except (*_FAILURES, OSError, ValueError) as error:
        if "Permission denied" in str(error):
            raise OutsideTrouble(
                f"This user may not use the Docker daemon at {place}.",
                "Join the `docker` group, or use rootless Docker.",
            ) from error
        raise OutsideTrouble(
            f"No Docker daemon answers at {place} ({_root_cause(error)}).",
            "Start Docker, or choose another daemon with DOCKER_HOST or `docker context use`. "
            "`plan` and `lock` work without one.",
        ) from error
    if system != "linux":
        raise OutsideTrouble(
            f"The Docker daemon at {place} runs {system} containers.",
            "Switch it to Linux containers: JAX's CUDA wheels exist only for Linux.",
        )
    client.api.timeout = _ANSWER_SECONDS
    return client


@contextmanager
def daemon_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise daemon_trouble(doing, str(error.explanation or error)) from error
    except (DockerException, StoreError) as error:
        raise daemon_trouble(doing, str(error)) from error
    except _FAILURES as error:
        raise OutsideTrouble(
            f"The Docker daemon stopped answering while {doing} ({_root_cause(error)}).",
            "Check that it runs and has free disk, then try again.",
        ) from error


def daemon_trouble(doing: str, said: str, way_out: str = "") -> OutsideTrouble:
    if "no space left on device" in said.lower():
        return OutsideTrouble(
            f"Docker's disk filled up while {doing}.",
            "Free some space (`docker system df` shows what takes it) and try again.",
        )
    return OutsideTrouble(f"Docker failed while {doing}: {said.strip()}", way_out)


@contextmanager
def scratch_container(
    client: docker.DockerClient, image: str, command: Sequence[str], **options: Any
) -> Iterator[Container]:
    """A container with no network that is gone afterwards, however the block ends."""
    name = f"jaxbake-{uuid4().hex[:12]}"  # known even if `create` is interrupted
    options.setdefault("network_mode", "none")
    try:
        yield client.containers.create(
            image,
            entrypoint=list(command),
            name=name,
            log_config=LogConfig(type="json-file"),  # the daemon's default may keep no output
            use_config_proxy=False,
            **options,
        )
    finally:
        with suppress(*_FAILURES):
            client.api.remove_container(name, force=True, v=True)


def finish(container: Container, seconds: int) -> Outcome:
    """Start the container and wait for its end."""
    container.start()
    try:
        status: int | None = container.wait(timeout=seconds)["StatusCode"]
    except (requests.ReadTimeout, requests.ConnectionError):
        status = None  # if the daemon is gone instead, reading the output says so
    return Outcome(
        status,
        container.logs(stderr=False).decode(errors="replace"),
        container.logs(stdout=False).decode(errors="replace"),
    )


def _address() -> str:
    if host := os.environ.get("DOCKER_HOST"):
        return host
    name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    context = ContextAPI.get_context(name)
    if context is None:  # the SDK would go on to the default daemon
        raise OutsideTrouble(
            f"The Docker context {name!r} does not exist.", "`docker context ls` lists them."
        )
    return str(context.Host).removeprefix("http+")


def _root_cause(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return getattr(error, "strerror", None) or str(error)
