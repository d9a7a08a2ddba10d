"""The images that were built into a runtime's store, and which of them are superseded."""

from dataclasses import dataclass, replace

from jaxbake.assemble.records import all_builds, forget_build
from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.publish.tags import earned_tags, is_immutable
from jaxbake.runtime.model import ImageStore, Runtime, StoredImage
from jaxbake.spec.labels import CELL_LABEL
from jaxbake.verify.store import standing_report


@dataclass(frozen=True)
class ListedImage:
    image: StoredImage
    cell: str
    base: str
    built: float
    level: str | None  # None if it has no report
    earned: tuple[str, ...]
    is_superseded: bool = False


def list_images(store: ImageStore) -> list[ListedImage]:
    """Newest first. Only a build record makes an image jaxbake's: children inherit labels."""
    listed: list[ListedImage] = []
    for record, built, image in all_builds(store):
        report = standing_report(image.fingerprint)
        cell, level = image.labels.get(CELL_LABEL, ""), report.earned_level if report else None
        this = ListedImage(image, cell, record.base, built, level, earned_tags(image, report))
        listed.append(replace(this, is_superseded=_is_superseded(this, listed)))
    return listed


def remove_superseded(store: ImageStore) -> list[ListedImage]:
    """Those that something still uses stay. Returns the others."""
    return [it for it in list_images(store) if it.is_superseded and _remove(store, it.image)]


def remove_named(runtime: Runtime, reference: str) -> StoredImage:
    store = runtime.store
    image, built = store.find(reference), [each.id for _, _, each in all_builds(store)]
    # All that is in jaxbake's own store is jaxbake's.
    if image is None or not (image.id in built or image.has_own_blobs):
        raise BadInput(
            f"The {runtime.name} runtime has no image {reference} of jaxbake's.",
            "`jaxbake images` lists them, with their ids.",
        )
    if not _remove(store, image):
        raise OutsideTrouble(
            f"{reference} is in use by a running jaxbake, a container or an image built on it.",
            "Try again once that has gone.",
        )
    return image


def _remove(store: ImageStore, image: StoredImage) -> bool:
    if is_gone := store.remove(image):
        forget_build(store, image.id)
    return is_gone


def _is_superseded(this: ListedImage, later: list[ListedImage]) -> bool:
    """Any tag keeps an image, but for the one with its fingerprint, which no build takes over."""
    if not all(is_immutable(tag, this.image.fingerprint) for tag in this.image.tags):
        return False
    return any(it.cell == this.cell or set(it.earned) & set(this.earned) for it in later)
