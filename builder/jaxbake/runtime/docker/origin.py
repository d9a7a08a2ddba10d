"""Which registry an image in the daemon came from.

Only the classic store's `RepoDigests` say so. The others make one up for every name of an image.
"""

import re
from collections.abc import Container, Sequence
from itertools import groupby

from jaxbake.errors import OutsideTrouble
from jaxbake.net.retry import TransientFailure
from jaxbake.oci.references import DOCKER_HUB, Reference
from jaxbake.oci.registry.repository import Repository
from jaxbake.progress import Progress


def candidates(digests: Sequence[str], reference: str) -> list[Reference]:
    """Those of the repository that was asked for come first."""
    asked = Reference.parse(reference, "image")
    named = [Reference.parse(each, "image") for each in digests]
    return sorted(named, key=lambda it: (it.registry, it.path) != (asked.registry, asked.path))


def among_sources(named: Sequence[Reference], sources: Container[str]) -> str:
    """`sources` are the containerd store's own record. Empty for a local image."""

    def source(reference: Reference) -> str:
        return re.sub(r":\d+$|[][]", "", reference.registry) + f"/{reference.path}"

    return next((str(each) for each in named if source(each) in sources), "")


def among_served(named: Sequence[Reference], progress: Progress) -> tuple[str, bool]:
    """Podman keeps no record, so the registries are asked. Also returns whether they answered."""
    have_answered = True
    for repository, references in groupby(named, lambda each: each.repository):
        try:
            with Repository(repository, progress) as asked:
                served = list(filter(None, (asked.manifest(each.version) for each in references)))
        except TransientFailure:
            have_answered = False
            continue
        except OutsideTrouble:  # Docker Hub answers 401 for a repository that does not exist
            continue
        if served:  # Podman lists an index's digest beside its image's, and Docker only the former
            top = max(served, key=lambda manifest: bool(manifest.contents.manifests))
            return f"{repository}@{top.digest}", have_answered
    return "", have_answered


def podman_candidates(named: Sequence[Reference]) -> list[Reference]:
    """Without the names that Podman gives to local images, about which no registry is asked."""
    has_index = len({each.digest for each in named}) > 1

    def is_local(reference: Reference) -> bool:
        # A short name is completed to one of Docker Hub's official images, which are all indexes.
        is_short = reference.registry == DOCKER_HUB and reference.path.startswith("library/")
        return reference.registry == "localhost" or (is_short and not has_index)

    return [each for each in named if not is_local(each)]
