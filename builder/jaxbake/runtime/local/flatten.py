"""An image's unpacked layers as one tree: as a listing, as hard links, or for an overlay."""

import hashlib
import os
import shutil
import tarfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxbake.files import link_or_copy
from jaxbake.oci.compression import read_chunks
from jaxbake.oci.image import Layer
from jaxbake.progress import Progress
from jaxbake.runtime.local import members as kinds
from jaxbake.runtime.local.layers import (
    UnpackedLayer,
    find_unpacked,
    is_unpacked,
    unpacked,
    unpacking,
)
from jaxbake.runtime.local.members import Member, RefusedMember, parent_of
from jaxbake.threads import side_by_side

_WIDTH = min(os.cpu_count() or 1, 8)


class Merged(NamedTuple):
    member: Member  # with its true owner and mode
    source: str  # where a file's content lies on disk
    inode: tuple[int, int]  # hard links share it


def unpacked_stack(
    layers: Sequence[Layer],
    progress: Progress,
    check_stop: Callable[[], None] = lambda: None,
    checked: dict[str, UnpackedLayer] | None = None,
) -> list[UnpackedLayer]:
    """From the bottom up, the folders that give the image's tree when overlayfs stacks them.

    The layers in `checked`, by diff id, are not checked again, and the others are added to it.
    """
    known = {} if checked is None else checked
    new = [it for it in layers if not (it.diff_id in known and is_unpacked(it.diff_id))]
    for found in side_by_side(lambda layer: unpacked(layer, progress, check_stop), new, _WIDTH):
        known[found.diff_id] = found
    each = [known[layer.diff_id] for layer in layers]
    stack: list[UnpackedLayer] = []
    tree = _Tree()
    for layer in each:
        tree.apply(layer)
        if layer.members[0].is_opaque:  # overlayfs does not look for that on a root
            stack.clear()
        stack.append(layer)
        if links := [it.path for it in layer.members if it.kind == kinds.LOWER_LINK]:
            stack.append(_copies(links, tree, stack))
    # It refuses a folder that is named twice, and the upper of the two says all.
    return list({layer.diff_id: layer for layer in reversed(stack)}.values())[::-1]


def merged_listing(layers: Sequence[UnpackedLayer]) -> dict[str, Merged]:
    """By path, each after its folder, with whiteouts applied. The root's path is ""."""
    tree = _Tree()
    for layer in layers:
        tree.apply(layer)
    return tree.entries


def link_tree(layers: Sequence[UnpackedLayer], target: Path, copy: bool = False) -> None:
    """Fill a new or empty folder. Unless `copy` is set, its files must not be written to."""
    listing = merged_listing(layers)
    target.mkdir(parents=True, exist_ok=True)
    copies: dict[tuple[int, int], str] = {}
    for path, (member, source, inode) in listing.items():
        place = f"{target}/{path}"
        if member.kind == kinds.FILE:
            if copy and copies.setdefault(inode, place) == place:
                shutil.copy2(source, place)
            else:
                link_or_copy(copies.get(inode, source), place)
        elif member.kind == kinds.FOLDER and path:
            os.mkdir(place)  # noqa: PTH102 - a Path takes longer than this
        elif member.kind == kinds.SYMLINK:
            os.symlink(member.link, place)  # noqa: PTH211
        elif member.kind == kinds.FIFO:
            os.mkfifo(place)
    for member in (it.member for it in listing.values()):
        if member.kind in (kinds.FOLDER, kinds.FIFO):
            (target / member.path).chmod(member.disk_mode)
            os.utime(target / member.path, (member.mtime, member.mtime))


class _Tree:
    def __init__(self) -> None:
        self.entries = {"": Merged(Member("", kinds.FOLDER, is_implied=True), "", (0, 0))}
        self._children: defaultdict[str, set[str]] = defaultdict(set)
        self._depth = 0

    def apply(self, layer: UnpackedLayer) -> None:
        self._depth += 1
        folder = f"{layer.folder}/"
        linked = {it.path: self._target(it) for it in layer.members if it.kind == kinds.LOWER_LINK}
        for member in layer.members:
            path = member.path
            if lower := self.entries.get(path):
                is_merged = member.kind == lower.member.kind == kinds.FOLDER
                if member.is_opaque or not is_merged:
                    self._empty(path)
                if member.is_implied and is_merged:
                    continue
                if member.is_implied and not member.is_opaque:
                    why = f"is a {lower.member.kind} in a lower layer, and would be written through"
                    raise RefusedMember(path, why)
            if member.kind == kinds.WHITEOUT:
                self.entries.pop(path, None)
                continue
            own = Merged(member, folder + path, (self._depth, member.inode))
            self.entries[path] = linked.get(path, own)
            if path:
                self._children[parent_of(path)].add(path)

    def _target(self, link: Member) -> Merged:
        target = self.entries.get(link.link)
        if target is None or target.member.kind == kinds.FOLDER:
            why = f"is a hard link to {link.link!r}, which is no file of the image"
            raise RefusedMember(link.path, why)
        return target._replace(member=target.member._replace(path=link.path))

    def _empty(self, folder: str) -> None:
        paths = list(self._children.pop(folder, ()))
        while paths:
            self.entries.pop(path := paths.pop(), None)
            paths.extend(self._children.pop(path, ()))


def _copies(links: Sequence[str], tree: _Tree, below: Sequence[UnpackedLayer]) -> UnpackedLayer:
    """Hard links to lower layers, as a layer: one folder serves images whose lower ones differ."""
    said = repr([[layer.diff_id for layer in below], [tree.entries[it].member for it in links]])
    name = f"sha256:{hashlib.sha256(said.encode()).hexdigest()}"
    if found := find_unpacked(name):
        return found
    paths = {str(above) for path in links for above in Path(path).parents[:-1]}
    with unpacking() as sink:
        for member, source, _ in (tree.entries[path] for path in sorted({*paths, *links})):
            sink.write(member.header().tobuf(tarfile.PAX_FORMAT, "utf-8"))
            for chunk in read_chunks(Path(source)) if member.size else ():
                sink.write(chunk)
            sink.write(bytes(-member.size % tarfile.BLOCKSIZE))
        return sink.finish(name)
