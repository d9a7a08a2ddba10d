"""Sending an image's tags to a registry, with the user's Docker credentials."""

from contextlib import suppress

import docker
from docker.errors import DockerException

from jaxbake.build import Image, get_image, registry_digest
from jaxbake.build.daemon import daemon_errors
from jaxbake.build.image import registry_trouble
from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.progress import Advance, Progress
from jaxbake.publish.tags import apply_tags


def check_pushable(repository: str) -> None:
    if "/" not in repository:
        raise BadInput(
            f"`{repository}` is a local name, so there is nowhere to push it.",
            "Name a registry's repository: REPOSITORY=registry.example.org/team/jax with make, "
            "--repository with jaxbake, or `repository:` in the matrix.",
        )


def push_image(
    client: docker.DockerClient,
    image: Image,
    repository: str,
    tags: tuple[str, ...],
    progress: Progress,
) -> str:
    """Push the tags and return the digest that the registry then serves under each."""
    check_pushable(repository)
    had = get_image(client, image.id).tags
    digest = ""
    for tag in tags:
        [reference] = apply_tags(client, image, repository, (tag,))
        try:
            with progress.step(f"Pushing {reference}", None if digest else image.size) as advance:
                digest = _push(client, repository, tag, advance)
            _confirm(client, reference, digest)
        except BaseException:
            if had and reference not in had:  # removing an image's only tag would delete it
                with suppress(DockerException, OSError):
                    client.api.remove_image(reference)
            raise
    return digest


def _push(client: docker.DockerClient, repository: str, tag: str, advance: Advance) -> str:
    doing = f"pushing {repository}:{tag}"
    sent: dict[str, int] = {}
    digest = ""
    with daemon_errors(doing):
        for event in client.api.push(repository, tag, stream=True, decode=True):
            if "error" in event:
                raise registry_trouble(doing, event["error"])
            if current := (event.get("progressDetail") or {}).get("current"):
                advance(current - sent.get(event["id"], 0))
                sent[event["id"]] = current
            # Both of Docker's image stores end with "<tag>: digest: <digest> size: <n>".
            if ": digest: " in event.get("status", ""):
                digest = event["status"].split()[2]
    if not digest:
        raise OutsideTrouble(f"Docker gave no digest after {doing}.", "Try again.")
    return digest


def _confirm(client: docker.DockerClient, reference: str, pushed: str) -> None:
    served = registry_digest(client, reference)
    if served != pushed:
        raise OutsideTrouble(
            f"{reference} was pushed as {pushed}, but the registry serves {served}.",
            "Someone may be pushing the same tag, or a cache may stand in front of the registry.",
        )
