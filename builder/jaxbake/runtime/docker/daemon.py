"""Talking to Docker, with its failures turned into messages."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import docker
import requests
import urllib3
from docker.context import ContextAPI
from docker.context.config import get_current_context_name
from docker.credentials.errors import StoreError
from docker.errors import APIError, DockerException

from jaxbake.errors import OutsideTrouble
from jaxbake.runtime.errors import runtime_trouble

# The daemon is silent while it copies, commits or removes gigabytes, also for another client.
ANSWER_SECONDS = 3600
_VERSION_SECONDS = 20  # however busy it is, it tells its version at once
FAILURES = (DockerException, StoreError, requests.RequestException, urllib3.exceptions.HTTPError)


def connect() -> docker.DockerClient:
    """The daemon that the `docker` command would use."""
    place = "the current Docker context"
    try:
        place = _address()
        client = docker.from_env(version="auto", timeout=_VERSION_SECONDS, use_ssh_client=True)
        client.api.timeout = ANSWER_SECONDS
        system = client.info()["OSType"]
    except (*FAILURES, OSError, ValueError) as error:
        if "Permission denied" in str(error):
            raise OutsideTrouble(
                f"This user may not use the Docker daemon at {place}.",
                "Join the `docker` group, or use `--runtime rootless`, which needs no daemon.",
            ) from error
        raise OutsideTrouble(
            f"No Docker daemon answers at {place} ({_root_cause(error)}).",
            "Start Docker, or choose another daemon with DOCKER_HOST or `docker context use`. "
            "`--runtime rootless` needs none.",
        ) from error
    if system != "linux":
        raise OutsideTrouble(
            f"The Docker daemon at {place} runs {system} containers.",
            "Switch it to Linux containers: JAX's CUDA wheels exist only for Linux.",
        )
    return client


@contextmanager
def daemon_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise runtime_trouble(doing, str(error.explanation or error)) from error
    except (DockerException, StoreError) as error:
        raise runtime_trouble(doing, str(error)) from error
    except FAILURES as error:
        raise OutsideTrouble(
            f"The Docker daemon stopped answering while {doing} ({_root_cause(error)}).",
            "Check that it runs and has free disk, then try again.",
        ) from error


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
