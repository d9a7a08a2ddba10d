"""What the daemon holds of an image: its blobs, and the registry that they came from."""

from collections.abc import Callable
from contextlib import suppress

import docker

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.oci.blobs import find_config, find_layer, store_config
from jaxbake.oci.image import shared_layers
from jaxbake.oci.manifest import Blob
from jaxbake.oci.registry.pulling import pull_image
from jaxbake.oci.tar import file_entries
from jaxbake.platforms import DEFAULT_PLATFORM, PLATFORMS, Platform
from jaxbake.progress import Progress
from jaxbake.runtime.docker.daemon import daemon_errors
from jaxbake.runtime.docker.kinds import StoreKind
from jaxbake.runtime.docker.loading import Loader
from jaxbake.runtime.docker.mending import mending_archive
from jaxbake.runtime.docker.origin import among_served, among_sources, candidates, podman_candidates
from jaxbake.runtime.docker.saving import Saved, held_images, inspect_image, save_image
from jaxbake.runtime.errors import DiskFull, IncompleteImage
from jaxbake.runtime.model import StoredImage

_DOING = "reading the image"


class ImageReader:
    def __init__(self, client: docker.DockerClient, kind: StoreKind) -> None:
        self.client, self.kind = client, kind
        self.pulled: set[str] = set()  # the ids of the images that this run has pulled

    def config(self, image_id: str, progress: Progress) -> bytes:
        if (blob := find_config(image_id)) is None:
            self._save_whole(image_id, progress)
            blob = find_config(image_id)
        if blob is None:
            raise _not_kept()
        return blob.path.read_bytes()

    def layer(self, image_id: str, diff_ids: list[str], progress: Progress) -> Blob:
        """The blob of the last of `diff_ids`, which are the image's layers up to that one."""
        if layer := find_layer(diff_ids[-1]):
            return layer.blob
        with daemon_errors(_DOING):
            held = held_images(self.client, {})
        # The smallest image that has them is mostly the base, which spares saving gigabytes.
        holders = [image for image, own in held.items() if own[: len(diff_ids)] == diff_ids]
        for holder in sorted(holders, key=lambda it: len(held[it])):
            save_image(self.client, holder, progress)
            if layer := find_layer(diff_ids[-1]):
                return layer.blob
        self._save_whole(image_id, progress)
        if (layer := find_layer(diff_ids[-1])) is None:
            raise _not_kept()
        return layer.blob

    def origin(self, image: StoredImage, reference: str, progress: Progress) -> str:
        """Found once for each image and its names, so that later builds need no network."""
        named = candidates(image.digests, reference)
        if self.kind == StoreKind.CLASSIC or not named:
            return str(named[0]) if named else ""
        key = f"origin {self.kind} {image.id} {' '.join(map(str, named))}"
        if known := find_config(key):
            return known.path.read_text()
        if self.kind == StoreKind.CONTAINERD:
            saved = save_image(self.client, image.id, progress)  # also spares a second download
            origin = among_sources(named, saved.sources)
            with suppress(IncompleteImage):  # what needs a missing blob will say so
                self._save_whole(image.id, progress, saved)
        else:
            remote = podman_candidates(named)
            origin, have_answered = among_served(remote, progress)
            if not origin and remote and image.id in self.pulled:  # through Podman's own mirror
                origin = str(remote[0])
            elif not have_answered:
                return origin or str(remote[0])  # likely, but it is asked again next time
        store_config(origin.encode(), key)
        return origin

    def make_readable(self, image_id: str, platform: Platform, progress: Progress) -> None:
        """Mend an image that the daemon inspects as empty."""

        def is_mended() -> bool:
            return bool(inspect_image(self.client, image_id).get("Os"))

        if not (saved := save_image(self.client, image_id, progress)).is_whole:
            self._mend(image_id, saved, platform, is_mended, progress)

    def _save_whole(self, image_id: str, progress: Progress, saved: Saved | None = None) -> None:
        def is_mended() -> bool:
            return save_image(self.client, image_id, progress).is_whole

        if not (saved := saved or save_image(self.client, image_id, progress)).is_whole:
            architecture = inspect_image(self.client, image_id).get("Architecture", "")
            platform = PLATFORMS.get(architecture, DEFAULT_PLATFORM)
            self._mend(image_id, saved, platform, is_mended, progress)

    def _mend(
        self,
        image_id: str,
        saved: Saved,
        platform: Platform,
        is_mended: Callable[[], bool],
        progress: Progress,
    ) -> None:
        found = inspect_image(self.client, image_id)
        with daemon_errors(_DOING):
            others = [own for it, own in held_images(self.client, {}).items() if it != image_id]
        digests = found.get("RepoDigests") or []
        name = next(iter(found.get("RepoTags") or digests), image_id)
        if not (origin := among_sources(candidates(digests, name), saved.sources)):
            raise IncompleteImage(name, "It comes from no registry that could supply it.")
        try:
            image = pull_image(origin, platform, progress)
            # The skipped layers are those that another image has, unless that has gone since.
            shared = max((shared_layers(image.diff_ids, each) for each in others), default=0)
            for count in sorted({shared or len(image.layers), len(image.layers)}):
                entries = file_entries(mending_archive(image, name, count, progress))
                Loader(self.client, self.kind, progress).send(entries, progress, f"Mending {name}")
                if is_mended():
                    return
        except DiskFull:
            raise
        except (BadInput, OutsideTrouble) as error:
            raise IncompleteImage(name, f"Fetching it failed: {error.cause}") from error
        raise IncompleteImage(name, "Loading it did not help.")


def _not_kept() -> OutsideTrouble:
    return OutsideTrouble(
        "Docker saved the image, but a part of it did not reach the cache.",
        "Check that nothing else deletes from the cache, and try again.",
    )
