"""Which tags an image has earned. Nothing else in jaxbake makes one up."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

import docker
from docker.errors import NotFound

from jaxbake.errors import CheckFailed
from jaxbake.runtime.docker.daemon import daemon_errors
from jaxbake.runtime.docker.store import ALIAS_LABEL, FALLBACK_LABEL, Image, get_image
from jaxbake.spec.names import CANDIDATE, FALLBACK, tag_extras, tag_stem
from jaxbake.spec.settings import FLAVOR_LABEL, NAME_LABEL
from jaxbake.verify.report import Report

_SHORT_FINGERPRINT = 12


class Labelled(Protocol):
    """An image, in the daemon or in a registry."""

    @property
    def fingerprint(self) -> str: ...
    @property
    def labels(self) -> Mapping[str, str]: ...


def earned_tags(image: Labelled, report: Report | None) -> tuple[str, ...]:
    """The tags, without a repository, that this report gives this image. The fullest is first."""
    if report is None or report.fingerprint != image.fingerprint:
        return ()
    if report.earned_level == "failed":
        return ()
    stem = _stem(image, report)
    if image.labels.get(FALLBACK_LABEL) == "true":
        return (stem + CANDIDATE + FALLBACK,)
    if report.earned_level == "inspected":
        return (stem + CANDIDATE,)
    twin = f"{stem}-{short_fingerprint(image.fingerprint)}"
    alias = image.labels.get(ALIAS_LABEL)
    return (stem, twin, alias) if alias else (stem, twin)


def short_fingerprint(fingerprint: str) -> str:
    return fingerprint.removeprefix("sha256:")[:_SHORT_FINGERPRINT]


def is_immutable(tag: str, fingerprint: str) -> bool:
    return tag.endswith(f"-{short_fingerprint(fingerprint)}")


def is_release(image: Labelled, earned: tuple[str, ...]) -> bool:
    return any(is_immutable(tag, image.fingerprint) for tag in earned)


def apply_tags(
    client: docker.DockerClient, image: Image, repository: str, tags: tuple[str, ...]
) -> tuple[str, ...]:
    """Give the image these tags in the daemon. Returns the full references."""
    with daemon_errors("tagging"):
        for tag in tags:
            client.api.tag(image.id, repository, tag, force=True)
    return tuple(f"{repository}:{tag}" for tag in tags)


def withdraw_tags(client: docker.DockerClient, image: Image, tags: set[str]) -> None:
    """Take these tags off the image, in whichever repository of the daemon it has them."""
    with daemon_errors("removing tags"):
        for reference in get_image(client, image.id).tags:
            if reference.rpartition(":")[2] in tags:
                with suppress(NotFound):
                    client.api.remove_image(reference, force=True)


def _stem(image: Labelled, report: Report) -> str:
    found = report.found
    if not (found.cuda and found.cudnn and found.jax and found.python and found.os):
        unread = [name for name, value in found if not value and name != "torch"]
        raise CheckFailed(
            f"The image cannot be tagged: its {', '.join(unread)} version could not be read.",
            "A base needs /etc/os-release; `jaxbake verify` shows the other checks.",
        )
    return tag_stem(
        cuda=found.cuda,
        cudnn=found.cudnn,
        jax=found.jax,
        python=found.python,
        os=found.os,
        torch=found.torch,
        extras=tag_extras(image.labels.get(FLAVOR_LABEL, ""), image.labels.get(NAME_LABEL)),
    )
