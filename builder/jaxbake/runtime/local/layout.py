"""The files of jaxbake's own store: an OCI layout whose blobs are hard links to the cache's.

Blobs are read from the cache, where stamps and leases guard them, and are put back there if they
have been pruned or damaged. Every change ends with one atomic write of index.json.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from jaxbake.cache.leases import exclusive, scratch_dir
from jaxbake.cache.stamps import STORE, is_sound, restamp
from jaxbake.errors import OutsideTrouble
from jaxbake.files import link_or_copy, sha256_of, write_atomically
from jaxbake.limits import read_record
from jaxbake.oci.blobs import blob_path, obtain_blob
from jaxbake.oci.layout import (
    LAYOUT_MARK,
    NAME_ANNOTATION,
    TAG_ANNOTATION,
    blob_name,
    index_document,
)
from jaxbake.oci.manifest import MANIFEST_TYPE
from jaxbake.oci.references import DIGEST, Reference, check_reference
from jaxbake.oci.registry.documents import Contents, Manifest
from jaxbake.places import cache_dir
from jaxbake.progress import Progress

_ID, _SIZE, _DIGESTS = (f"io.jaxbake.image.{name}" for name in ("id", "size", "digests"))
_INDEX, _SPARE_INDEX = "index.json", "index.json.spare"


@dataclass
class IndexEntry:
    manifest: str
    manifest_size: int
    size: int  # unpacked
    tags: list[str] = field(default_factory=list)  # as Docker shows them
    digests: list[str] = field(default_factory=list)  # repository@digest, where it was pulled


Index = dict[str, IndexEntry]  # by image id


class LostBlob(OutsideTrouble):
    def __init__(self, digest: str) -> None:
        super().__init__(
            f"The blob {digest} of a stored image is damaged or missing.",
            "Build or pull the image again, and check the disk of the cache.",
        )


def store_dir() -> Path:
    return cache_dir() / STORE


def read_index(progress: Progress) -> Index:
    """Tags cannot be made again from the blobs, so they are written twice."""
    files = [file for name in (_INDEX, _SPARE_INDEX) if (file := store_dir() / name).exists()]
    for file in files:
        with suppress(ValueError, KeyError):
            return _parse(read_record(file))
    if files:
        progress.warn(f"{files[0]} is damaged, so its images must be built or pulled again.")
    return {}


@contextmanager
def editing(progress: Progress) -> Iterator[Index]:
    """The store's one lock. Blobs are added and removed only under it."""
    with exclusive(STORE):
        yield (index := read_index(progress))
        entries = [each for image_id, entry in index.items() for each in _listed(image_id, entry)]
        (store_dir() / "blobs/sha256").mkdir(parents=True, exist_ok=True)
        write_atomically(store_dir() / "oci-layout", LAYOUT_MARK)
        for name in (_INDEX, _SPARE_INDEX):
            write_atomically(store_dir() / name, index_document(entries))


def retain(digest: str) -> None:
    """Give the store the cache's blob."""
    cached, own = blob_path(digest), stored_path(digest)
    if not is_sound(cached):
        raise LostBlob(digest)
    if own.exists() and (own.samefile(cached) or sha256_of(own) == own.name):
        return
    own.parent.mkdir(parents=True, exist_ok=True)
    with scratch_dir() as folder:
        link_or_copy(cached, folder / "blob")
        (folder / "blob").replace(own)
    restamp(cached)


def recall(digest: str, thorough: bool = False) -> Path:
    """The store's blob, sound and in the cache. Raises LostBlob."""

    def put_back(target: Path) -> None:
        with suppress(FileNotFoundError):
            link_or_copy(stored_path(digest), target)
            if f"sha256:{sha256_of(target)}" == digest:
                return
        raise LostBlob(digest)

    if thorough:
        is_sound(blob_path(digest), thorough=True)  # which corrects its stamp
    return obtain_blob(digest, put_back)


def mend(entry: IndexEntry, thorough: bool = False) -> bool:
    """Whether the image is whole, once the store and the cache have made up for each other."""
    with suppress(LostBlob):
        for digest in blobs_of(entry):
            cached = recall(digest, thorough)
            if thorough or not _is_like(stored_path(digest), cached):
                retain(digest)
        return True
    return False


def contents_of(entry: IndexEntry) -> Contents:
    return Manifest(recall(entry.manifest, thorough=True).read_bytes()).contents


def blobs_of(entry: IndexEntry) -> list[str]:
    contents = contents_of(entry)
    return [entry.manifest, *(it.digest for it in (contents.config, *contents.layers) if it)]


def stored_path(digest: str) -> Path:
    return store_dir() / blob_name(digest)


def _is_like(own: Path, cached: Path) -> bool:
    """Links and copies have their original's time. A blob that was written anew has another."""
    return own.exists() and own.stat().st_mtime_ns == cached.stat().st_mtime_ns


def _parse(document: bytes) -> Index:
    index: Index = {}
    contents = Contents.model_validate_json(document)
    for listed in contents.manifests:
        said = listed.annotations
        entry = IndexEntry(listed.digest, listed.size, int(said[_SIZE]), [], said[_DIGESTS].split())
        if not DIGEST.fullmatch(said[_ID]):
            raise ValueError("not an image's id")
        tags = index.setdefault(said[_ID], entry).tags
        if tag := said.get(TAG_ANNOTATION):
            tags.append(check_reference(tag, "tag"))
    return index


def _listed(image_id: str, entry: IndexEntry) -> list[dict[str, object]]:
    """Once for each tag, which is the whole name: skopeo finds it as oci:DIR:jaxbake:TAG."""
    own = {_ID: image_id, _SIZE: str(entry.size), _DIGESTS: " ".join(entry.digests)}
    names = [
        {TAG_ANNOTATION: tag, NAME_ANNOTATION: Reference.parse(tag, "tag").full_name}
        for tag in entry.tags
    ]
    descriptor = {"mediaType": MANIFEST_TYPE, "digest": entry.manifest, "size": entry.manifest_size}
    return [{**descriptor, "annotations": own | name} for name in names or [{}]]
