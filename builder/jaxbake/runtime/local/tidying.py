"""Taking images out of jaxbake's own store."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from jaxbake.cache.leases import used_by_others
from jaxbake.cache.pruning import evict
from jaxbake.oci.blobs import blob_path
from jaxbake.progress import Progress
from jaxbake.runtime.local import layout
from jaxbake.runtime.local.layers import unpacked_path
from jaxbake.runtime.local.layout import Index, IndexEntry, LostBlob


def remove_untagged(progress: Progress) -> int:
    """Returns the bytes freed. Blobs that the cache has too are left to its own pruning."""
    sizes = {}
    for path in layout.store_dir().glob("blobs/sha256/*"):
        with suppress(FileNotFoundError):
            sizes[path] = status.st_size if (status := path.stat()).st_nlink == 1 else 0
    _remove(lambda it, entry: not entry.tags and it not in used_by_others(), progress)
    return sum(size for path, size in sizes.items() if not path.exists())


def remove_lost(progress: Progress) -> list[Path]:
    """Remove the images that have a damaged blob, and return their manifests' paths."""
    lost = _remove(lambda _, entry: not layout.mend(entry, thorough=True), progress)
    for image_id, entry in lost.items():
        progress.warn(f"{' '.join(entry.tags) or image_id} is damaged: build or pull it again.")
    return [layout.stored_path(entry.manifest) for entry in lost.values()]


def remove_image(image_id: str, progress: Progress) -> bool:
    """With the layers that no other image has. False if another run uses it."""
    before = _cache_entries(layout.read_index(progress))
    removed = _remove(lambda it, _: it == image_id and it not in used_by_others(), progress)
    evict(before - _cache_entries(layout.read_index(progress)))
    return bool(removed)


def _remove(must_go: Callable[[str, IndexEntry], bool], progress: Progress) -> Index:
    if not layout.store_dir().exists():
        return {}
    with layout.editing(progress) as index:
        removed = {it: index.pop(it) for it, entry in list(index.items()) if must_go(it, entry)}
    # Only now, so that the index never names a missing blob. Those of killed runs go too.
    with layout.editing(progress) as index:
        needed = {layout.stored_path(it) for entry in index.values() for it in _blobs(entry)}
        for path in set(layout.store_dir().glob("blobs/sha256/*")) - needed:
            path.unlink()
    return removed


def _blobs(entry: IndexEntry) -> list[str]:
    with suppress(LostBlob):
        return layout.blobs_of(entry)
    return []


def _cache_entries(index: Index) -> set[Path]:
    entries = {blob_path(digest) for entry in index.values() for digest in _blobs(entry)}
    for image_id in index:
        with suppress(LostBlob):
            config = json.loads(layout.recall(image_id, thorough=True).read_bytes())
            entries.update(map(unpacked_path, config["rootfs"].get("diff_ids") or ()))
    return entries
