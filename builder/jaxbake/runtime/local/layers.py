"""Layers unpacked in the cache, each once, under its diff id."""

import functools
import hashlib
import os
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from isal import isal_zlib

from jaxbake.cache.leases import exclusive, gate, scratch_dir
from jaxbake.cache.stamps import UNPACKED, keep, stamp_of
from jaxbake.errors import BadInput
from jaxbake.files import write_atomically
from jaxbake.limits import read_record
from jaxbake.oci.blobs import drop_damaged_blob
from jaxbake.oci.compression import DamagedStream, read_chunks
from jaxbake.oci.image import Layer
from jaxbake.oci.references import DIGEST
from jaxbake.oci.unpacking import tar_chunks
from jaxbake.places import cache_dir
from jaxbake.progress import Progress
from jaxbake.runtime.errors import DamagedLayer
from jaxbake.runtime.local import members as kinds
from jaxbake.runtime.local.extracting import Extractor
from jaxbake.runtime.local.members import Member, read_listing, write_listing

_FOLDER, _LISTING, _UNSTACKABLE = "root", "listing.json.gz", "unstackable"
_ON_DISK = {
    kinds.FILE: stat.S_IFREG,
    kinds.FOLDER: stat.S_IFDIR,
    kinds.SYMLINK: stat.S_IFLNK,
    kinds.FIFO: stat.S_IFIFO,
    kinds.WHITEOUT: stat.S_IFCHR,
}


@dataclass(frozen=True)
class UnpackedLayer:
    diff_id: str
    folder: Path  # never to be written to
    members: tuple[Member, ...]  # each after its folder, as the tar has them
    is_stackable: bool  # false if the file system refused a whiteout in overlayfs's form


class LayerSink:
    """Takes a layer's plain tar in pieces of any size. Without `finish`, nothing stays."""

    def __init__(self, scratch: Path) -> None:
        self._made = scratch / "new"
        self._made.mkdir(0o700)  # layers have files that anyone may write to
        self._extractor = Extractor(self._made / _FOLDER)
        self.write, self.close = self._extractor.write, self._extractor.close

    def finish(self, diff_id: str) -> UnpackedLayer:
        """The caller has hashed what it wrote."""
        members, is_stackable = self._extractor.finish()
        write_listing(members, self._made / _LISTING)
        if not is_stackable:
            (self._made / _UNSTACKABLE).touch()
        entry, state = unpacked_path(diff_id), _state(_survey(self._made))
        with exclusive(f"admit-{entry.name}"):
            if found := find_unpacked(diff_id):  # another run may have it mounted
                return found
            entry.parent.mkdir(exist_ok=True)
            with gate():
                with suppress(FileNotFoundError):
                    entry.rename(self._made.with_name("damaged"))
                self._made.rename(entry)
                write_atomically(stamp_of(entry), state)
        return UnpackedLayer(diff_id, entry / _FOLDER, tuple(members), is_stackable)


@contextmanager
def unpacking() -> Iterator[LayerSink]:
    with scratch_dir() as scratch, closing(LayerSink(scratch)) as sink:
        yield sink


def unpacked(
    layer: Layer, progress: Progress, check_stop: Callable[[], None] = lambda: None
) -> UnpackedLayer:
    """Pruning leaves it while this process runs. For a whole image, see `flatten.unpacked_stack`.

    Raises DamagedLayer once it has dropped the layer's blob from the cache.
    """
    if found := find_unpacked(layer.diff_id):
        return found
    with exclusive(f"unpack-{unpacked_path(layer.diff_id).name}", check_stop):
        if found := find_unpacked(layer.diff_id):
            return found
        if layer.tar:
            with suppress(FileNotFoundError, DamagedStream):
                return _unpack(read_chunks(layer.tar), layer.diff_id, check_stop)
        blob = layer.fetch(progress)
        try:
            return _unpack(tar_chunks(blob.path), layer.diff_id, check_stop)
        except (DamagedStream, kinds.RefusedMember) as error:
            if drop_damaged_blob(blob.digest):
                raise DamagedLayer("A cached layer was damaged.", "Try again.") from error
            if isinstance(error, DamagedStream):
                cause = f"The layer {blob.digest} cannot be unpacked: {error}."
                raise BadInput(cause, "Use another image, or make that one again.") from error
            raise


def is_unpacked(diff_id: str) -> bool:
    """Says nothing of its soundness."""
    return keep(unpacked_path(diff_id))


def find_unpacked(diff_id: str, thorough: bool = False) -> UnpackedLayer | None:
    """A damaged one counts as missing. Files are read only if a size, time or inode has moved."""
    if not keep(entry := unpacked_path(diff_id)):
        return None
    with suppress(OSError, EOFError, zlib.error, ValueError, TypeError):
        found = _survey(entry)
        state, is_stackable = _state(found), _UNSTACKABLE not in found
        if state == read_record(stamp_of(entry)) and not thorough:
            return UnpackedLayer(diff_id, entry / _FOLDER, _listing(entry, state), is_stackable)
        layer = UnpackedLayer(
            diff_id, entry / _FOLDER, read_listing(entry / _LISTING), is_stackable
        )
        is_sound = _matches(layer, found)
        with suppress(OSError):  # a full disk does not make it damaged
            write_atomically(stamp_of(entry), state if is_sound else b"")
        return layer if is_sound else None
    return None


def remove_damaged_unpacked() -> list[Path]:
    """Read every unpacked file, whatever the stamps say."""
    damaged = []
    for entry in sorted((cache_dir() / UNPACKED).glob("[0-9a-f]" * 64)):
        with exclusive(f"admit-{entry.name}"):
            if not find_unpacked(f"sha256:{entry.name}", thorough=True):
                with scratch_dir() as scratch, suppress(FileNotFoundError):
                    entry.rename(scratch / "damaged")
                    damaged.append(entry)
    return damaged


def _unpack(chunks: Iterable[bytes], diff_id: str, check_stop: Callable[[], None]) -> UnpackedLayer:
    plain = hashlib.sha256()
    with unpacking() as sink:
        for chunk in chunks:
            check_stop()
            plain.update(chunk)
            sink.write(chunk)
        if f"sha256:{plain.hexdigest()}" != diff_id:
            raise DamagedStream("it is not the tar that the image names")
        return sink.finish(diff_id)


def unpacked_path(diff_id: str) -> Path:
    if not DIGEST.fullmatch(diff_id):
        raise BadInput(f"The image names a layer {diff_id!r}.", "Use one with SHA-256 digests.")
    return cache_dir() / UNPACKED / diff_id.removeprefix("sha256:")


@functools.lru_cache
def _listing(entry: Path, _state: bytes) -> tuple[Member, ...]:
    """A build asks for each layer again in every job."""
    return read_listing(entry / _LISTING)


def _survey(entry: Path) -> dict[str, os.stat_result]:
    found, folders, start = {}, [str(entry)], len(f"{entry}/")
    while folders:
        with os.scandir(folders.pop()) as children:
            for child in children:
                found[child.path[start:]] = child.stat(follow_symlinks=False)
                if child.is_dir(follow_symlinks=False):
                    folders.append(child.path)
    return found


def _state(found: dict[str, os.stat_result]) -> bytes:
    states = [
        (path, it.st_size, it.st_ino, it.st_mtime_ns, it.st_ctime_ns) for path, it in found.items()
    ]
    return hashlib.sha256(repr(sorted(states)).encode()).hexdigest().encode()


def _matches(layer: UnpackedLayer, found: dict[str, os.stat_result]) -> bool:
    on_disk = {
        path[len(_FOLDER) + 1 :]: status
        for path, status in found.items()
        if path.partition("/")[0] == _FOLDER
    }
    for member in layer.members:
        if (status := on_disk.pop(member.path, None)) is None:
            is_refused = member.kind == kinds.WHITEOUT and not layer.is_stackable
            if member.kind in _ON_DISK and not is_refused:
                return False
        elif not _is_same(member, status, layer):
            return False
    return not on_disk


def _is_same(member: Member, status: os.stat_result, layer: UnpackedLayer) -> bool:
    place = f"{layer.folder}/{member.path}"
    if stat.S_IFMT(status.st_mode) != _ON_DISK.get(member.kind):
        return False
    if member.kind == kinds.WHITEOUT:
        return True
    if member.kind == kinds.SYMLINK:
        return os.readlink(place) == member.link  # noqa: PTH115 - a Path would tidy it
    if status.st_mode & 0o777 != member.disk_mode & 0o777:
        return False
    if member.is_opaque and layer.is_stackable:
        return kinds.OPAQUE_XATTR in os.listxattr(place)
    if member.kind != kinds.FILE:
        return True
    crc = 0
    for chunk in read_chunks(Path(place)):
        crc = isal_zlib.crc32(chunk, crc)
    return (status.st_size, crc) == (member.size, member.crc)
