"""The containers and images that a run makes on its way, and their removal.

Labels pass to child images, so only an image that nothing is built on is marked by one. A container
has the mark in its name, a committed image in a tag, and a Dockerfile's steps are claimed.
"""

import functools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import docker
from docker.errors import APIError
from docker.models.containers import Container

from jaxbake import leftovers, owner
from jaxbake.oci.image import Image
from jaxbake.owner import Claim
from jaxbake.runtime.docker.daemon import FAILURES
from jaxbake.threads import tidy_up

PARTIAL_LABEL = "jaxbake.partial"
_COMMITTED = "jaxbake-partial"  # a repository
_CONTAINER = "jaxbake-"
# Kinds of claim. The first only keeps the lease, which may be the proof that its owner has died.
_MARKED, _STEP, _COPYING = "marked", "step", "copying"
_LONGEST_COPY = 600
_OWN_TRIES, _SWEEPS_TRIES, _PAUSE = 50, 15, 0.2


class Temporaries:
    def __init__(self, client: docker.DockerClient) -> None:
        self.client = client
        self._mark = owner.mark()
        self._containers: set[str] = set()
        self._claims: list[Claim] = []
        self._kept: set[str] = set()

    @contextmanager
    def container_name(self) -> Iterator[str]:
        """The container of this name is gone afterwards."""
        claim = self._claim(_MARKED, name := _CONTAINER + owner.mark())
        self._containers.add(name)

        def remove() -> None:
            if self._remove_container(name):
                claim.settle()
            self._containers.discard(name)

        try:
            yield name
        finally:
            tidy_up(remove)

    def remove_containers(self) -> None:
        tidy_up(lambda: [self._remove_container(name) for name in list(self._containers)])

    def marked(self, image: Image) -> Image:
        """The same layers, as an image that `remove` finds once it is loaded."""
        self._claims.append(self._claim(_MARKED, self._mark))
        labels = {**image.labels, PARTIAL_LABEL: self._mark}
        return image.append((), {**image.config, "Labels": labels})

    def commit(self, container: Container, parent: Image) -> str:
        """With the parent's settings: Docker would keep the job's."""
        self._claims.append(self._claim(_MARKED, self._mark))
        kept = {name: parent.config.get(name) or [] for name in ("Env", "Entrypoint", "Cmd")}
        settings = kept | {"User": parent.config.get("User")}
        tag = f"{self._mark}.{container.short_id}"
        image_id = str(container.commit(_COMMITTED, tag, conf=settings).id)
        self.add_step(image_id[7:19])  # losing its tag does not remove an image with a child
        return image_id

    def add_step(self, short_id: str) -> None:
        """An image that a Dockerfile's step has made. All that is built on it counts too."""
        self._claims.append(self._claim(_STEP, short_id))

    def begin_copy(self, short_id: str) -> None:
        """Hanging up does not stop a COPY onto this step, whose image only its parent shows."""
        self._claims.append(self._claim(_COPYING, short_id))

    def end_copy(self) -> None:
        for claim in [claim for claim in self._claims if claim.kind.startswith(_COPYING)]:
            claim.settle()
            self._claims.remove(claim)

    def keep(self, image_id: str) -> None:
        self._kept.add(image_id)

    def remove(self) -> None:
        """What cannot be removed now stays claimed, for the next run."""
        claims, self._claims = self._claims, []
        if claims:
            tidy_up(lambda: self._clear(claims, lambda name: self._mark in name, _OWN_TRIES))

    def remove_steps(self, short_ids: Iterable[str], container: str | None) -> None:
        """Those of a build that has failed: gigabytes, which the next cell may need."""
        ids = set(short_ids)
        failed = Temporaries(self.client)
        failed._claims = [claim for claim in self._claims if claim.value in ids]
        self._claims = [claim for claim in self._claims if claim.value not in ids]
        if container:
            tidy_up(lambda: self._remove_container(container))
        failed.remove()

    def sweep(self) -> None:
        """Remove what runs that died have left in this daemon."""
        with suppress(*FAILURES, OSError):
            found = (claim for lease in owner.dead_leases() for claim in owner.claims_in(lease))
            claims = [claim for claim in found if claim.kind.endswith(f" {self._daemon}")]
            listed = self.client.api.containers(all=True, filters={"name": _CONTAINER})
            left = [it["Id"] for it in listed if any(map(owner.is_abandoned, it["Names"]))]
            if all([self._remove_container(container) for container in left]):  # noqa: C419
                self._clear(claims, owner.is_abandoned, _SWEEPS_TRIES if claims else 1)
        leftovers.sweep()

    def _clear(self, claims: list[Claim], is_left: Callable[[str], bool], tries: int) -> None:
        with suppress(*FAILURES):
            for attempt in range(tries):
                time.sleep(_PAUSE if attempt else 0)  # a cancelled step holds its image a moment
                if self._remove_images(claims, is_left):
                    return

    def _remove_images(self, claims: list[Claim], is_left: Callable[[str], bool]) -> bool:
        """Returns whether all are gone, and has then settled the claims."""
        api = self.client.api
        done = []
        committed = sorted(api.images(_COMMITTED), key=lambda image: -image["Created"])
        for image in (image for image in committed if image["Id"] not in self._kept):
            done += [self._remove_image(tag) for tag in _tags(image) if is_left(tag)]
        done.append(self._remove_steps(claims))
        for image in api.images(all=True, filters={"label": PARTIAL_LABEL}):
            if is_left(image["Labels"][PARTIAL_LABEL]) and image["Id"] not in self._kept:
                done.append(self._remove_image(image["Id"]))
        if all(done):
            for claim in claims:
                claim.settle()
        return all(done)

    def _remove_steps(self, claims: list[Claim]) -> bool:
        steps = tuple(f"sha256:{it.value}" for it in claims if it.kind.startswith(_STEP))
        if not steps:
            return True
        images = {image["Id"]: image for image in self.client.api.images(all=True)}
        lines = {image_id: _lineage(images, image_id) for image_id in images}
        parents = {parent[7:19] for line in lines.values() for parent in line[1:]}
        for claim in (claim for claim in claims if claim.kind.startswith(_COPYING)):
            exists = any(image_id.startswith(claim.value, 7) for image_id in images)
            if exists and claim.value not in parents and time.time() - claim.made < _LONGEST_COPY:
                return False
        wanted = [it for it in images if it in self._kept or _tags(images[it])]
        needed = {ancestor for image_id in wanted for ancestor in lines[image_id]}
        ours = [it for it in images.keys() - needed if any(a.startswith(steps) for a in lines[it])]
        return all(map(self._remove_image, sorted(ours, key=lambda it: -len(lines[it]))))

    def _remove_image(self, reference: str) -> bool:
        """By force, since Podman keeps a cancelled build's containers. A base may have no tag."""
        try:
            self.client.api.remove_image(reference, force=True, noprune=True)
        except APIError as error:
            return error.status_code == 404
        return True

    def _remove_container(self, name: str) -> bool:
        with suppress(*FAILURES):  # Podman would give it ten seconds to end
            self.client.api.kill(name)
        try:
            self.client.api.remove_container(name, force=True, v=True)
        except FAILURES as error:
            return isinstance(error, APIError) and error.status_code in (404, 409)  # or going
        return True

    def _claim(self, kind: str, value: str) -> Claim:
        return owner.claim(f"{kind} {self._daemon}", value)

    @functools.cached_property
    def _daemon(self) -> str:
        info = self.client.info()  # Podman gives a new ID in every answer
        return f"{info.get('Name')}:{info.get('DockerRootDir')}"


def _tags(image: dict[str, Any]) -> list[str]:
    return [tag for tag in image.get("RepoTags") or () if tag != "<none>:<none>"]


def _lineage(images: dict[str, dict[str, Any]], image_id: str) -> list[str]:
    """The image, its parent, and so on. Podman names a parent without `sha256:`."""
    line = [image_id]
    while parent := images.get(line[-1], {}).get("ParentId"):
        if (parent := f"sha256:{parent.removeprefix('sha256:')}") in line:
            break
        line.append(parent)
    return line
