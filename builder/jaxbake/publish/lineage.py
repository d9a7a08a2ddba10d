"""Stops a child image from taking its parent's tags, which its inherited labels would earn it."""

from collections.abc import Iterable

from jaxbake.errors import CheckFailed
from jaxbake.oci.registry.image import RemoteImage
from jaxbake.oci.registry.repository import Repository
from jaxbake.publish.sbom import is_own_build
from jaxbake.spec.labels import LOCK_LABEL


def check_not_a_child(
    repository: Repository, image: RemoteImage, holders: Iterable[tuple[str, RemoteImage | None]]
) -> None:
    """Raise if `image` may be a child of an image in `holders`, the pairs of tag and its image.

    Shared layers prove a child of that very image. A child of an earlier build shares none, so
    `image` is also refused if `jaxbake build` made the tag's image and did not make this one.
    """
    others = [(tag, it) for tag, it in holders if it and it.fingerprint != image.fingerprint]
    if not others or is_own_build(repository, image.digest):
        return
    for tag, holder in others:
        if _is_child(image, holder):
            relation = "which this image is a child of"
        elif is_own_build(repository, holder.digest):
            relation = "which `jaxbake build` made, while this image may be a child of one"
        else:
            continue
        raise CheckFailed(
            f"{repository.full_name}:{tag} holds {holder.digest}, {relation}.",
            "A child gets its parent's tags, so release it in a repository of its own. "
            "If it is meant to take them over here, pass --replace-parent.",
        )


def _is_child(image: RemoteImage, parent: RemoteImage) -> bool:
    return (
        image.labels.get(LOCK_LABEL) == parent.labels.get(LOCK_LABEL)
        and image.diff_ids[: len(parent.layers)] == parent.diff_ids
        and (len(image.layers), image.steps) > (len(parent.layers), parent.steps)
    )
