"""The files of `source` that go into the image."""

import functools
import hashlib
import json
import os
import re
import stat
import tarfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from jaxbake.assemble.application.ignoring import DOCKERIGNORE, GITIGNORE, IgnoreRules, ignore_rules
from jaxbake.errors import BadInput
from jaxbake.matrix import Cell
from jaxbake.oci.compression import read_chunks
from jaxbake.oci.image import Image
from jaxbake.oci.tar import EXECUTABLE, PLAIN, TarEntry, link_entry
from jaxbake.places import NoHome, cache_dir, state_dir
from jaxbake.progress import format_size
from jaxbake.render.store import generated_paths
from jaxbake.spec.labels import SOURCE_LABEL
from jaxbake.spec.paths import APP

MOST_BYTES, MOST_FILES = 500_000_000, 100_000
# The host's bytecode would pass for fresh, since all files of a layer have one time.
_NEVER = re.compile(r"\.(git|hg|svn)|__pycache__|.*\.(egg-info|sif|sqsh|squashfs)", re.DOTALL)
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_NAMED = 8


@dataclass
class SourceFile:
    """A file, a folder or a link."""

    place: Path
    status: os.stat_result
    link: str = ""

    @property
    def is_regular(self) -> bool:
        return stat.S_ISREG(self.status.st_mode)

    @property
    def size(self) -> int:
        return self.status.st_size if self.is_regular else 0

    @property
    def mode(self) -> int:
        return PLAIN if self.is_regular and not self.status.st_mode & 0o100 else EXECUTABLE

    @functools.cached_property
    def state(self) -> str:
        """All that the image gets of it."""
        if not self.is_regular:
            return f"-> {self.link}"
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(chunk)
        return f"{self.mode:o} {digest.hexdigest()}"

    def chunks(self) -> Iterator[bytes]:
        try:
            yield from read_chunks(self.place, size=self.size)
        except OSError as error:
            raise _unreadable(self.place, error) from None

    def entry(self, path: str) -> TarEntry:
        if self.is_regular:
            return TarEntry(path, self.mode, self.size, self._unchanged_chunks)
        if self.link:
            return link_entry(path, self.link)
        return TarEntry(path, EXECUTABLE, kind=tarfile.DIRTYPE)

    def _unchanged_chunks(self) -> Iterator[bytes]:
        """Else the cache would keep one content under the checksum of another."""
        digest, size = hashlib.sha256(), 0
        for chunk in self.chunks():
            digest.update(chunk)
            size += len(chunk)
            yield chunk
        if size != self.size or not self.state.endswith(digest.hexdigest()):
            raise BadInput(
                f"{self.place} changed while it was being copied.",
                f"Build again, or name it in {DOCKERIGNORE}.",
            )


@dataclass
class SourceTree:
    root: Path
    files: dict[str, SourceFile] = field(default_factory=dict)  # each folder before its contents
    links_out: list[str] = field(default_factory=list)

    @functools.cached_property
    def checksum(self) -> str:
        states = [(name, file.state) for name, file in self.files.items()]
        return hashlib.sha256(json.dumps(states).encode()).hexdigest()

    def read(self, name: str) -> Path | None:
        """The host's file, if the image gets it."""
        file = self.files.get(name)
        return file.place if file and file.place.is_file() else None

    def entries(self, but: frozenset[str] = frozenset()) -> Iterator[TarEntry]:
        yield TarEntry(APP, EXECUTABLE, kind=tarfile.DIRTYPE)
        yield from (it.entry(f"{APP}/{name}") for name, it in self.files.items() if name not in but)


def source_folder(cell: Cell) -> Path:
    return Path(os.path.realpath(cell.folder / (cell.source or "")))


def read_source_tree(cell: Cell) -> SourceTree:
    """Lists the files, and reads none."""
    if not (root := source_folder(cell)).is_dir():
        raise BadInput(
            f"source: {root} {'is not a folder' if root.exists() else 'does not exist'}.",
            "Name the project's folder, from that of the matrix: `source: .` is that folder.",
        )
    tree = SourceTree(root)
    try:
        _add(tree, "", ignore_rules(root), _own_paths(cell))
    except RecursionError:
        raise BadInput(f"source: {root} is nested too deeply.", _leave_out(root)) from None
    if not tree.files:
        raise BadInput(
            f"source: {root} has no file to copy.",
            f"Check the path, and the folder's {DOCKERIGNORE} or {GITIGNORE}.",
        )
    sizes = {name: file.size for name, file in tree.files.items() if file.size}
    if sum(sizes.values()) > MOST_BYTES:
        raise _too_large(root, sizes)
    return tree


def has_other_source(cell: Cell, image: Image) -> bool:
    try:
        return bool(cell.source) and read_source_tree(cell).checksum != image.labels[SOURCE_LABEL]
    except BadInput:  # it could be read then
        return True


def _own_paths(cell: Cell) -> set[str]:
    """What jaxbake reads and writes: it would change the source with every lock and build."""
    own = [cell.folder / "matrix.yaml", *generated_paths(cell.folder / "images")]
    with suppress(NoHome):
        own += [cache_dir(), state_dir()]
    return set(map(os.path.realpath, own))


def _add(tree: SourceTree, folder: str, rules: IgnoreRules, own: set[str]) -> None:
    rules = rules.inside(folder)
    try:
        with os.scandir(tree.root / folder) as listing:
            found = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        raise _unreadable(tree.root / folder, error) from None
    for entry in found:
        name, is_folder = folder + entry.name, entry.is_dir(follow_symlinks=False)
        if _NEVER.fullmatch(entry.name) or entry.path in own:
            continue
        is_ignored = rules.ignores(name + "/" * is_folder)
        if is_ignored and not (is_folder and rules.may_keep_part_of(f"{name}/")):
            continue
        if entry.name.startswith(".wh."):
            raise BadInput(
                f"source: in a layer, a name like {name} deletes files.", _leave_out(tree.root)
            )
        file = SourceFile(Path(entry.path), entry.stat(follow_symlinks=False))
        if is_folder and not _is_environment(entry.path):
            tree.files[name], count = file, len(tree.files) + 1
            _add(tree, f"{name}/", rules, own)
            held_own = any(path.startswith(f"{entry.path}/") for path in own)
            if len(tree.files) == count and (is_ignored or held_own):
                del tree.files[name]
        elif entry.is_symlink():
            _add_link(tree, name, file)
        elif file.is_regular:
            tree.files[name] = file
        if len(tree.files) > MOST_FILES:
            raise _too_many(tree)


def _add_link(tree: SourceTree, name: str, file: SourceFile) -> None:
    target = Path(os.path.realpath(file.place))
    if target.is_relative_to(tree.root):  # by whatever way, which in the image may lead elsewhere
        file.link = os.path.relpath(target, file.place.parent)
        tree.files[name] = file
    elif not _is_environment(str(target)):
        tree.links_out.append(name)


def _is_environment(folder: str) -> bool:
    return any(os.path.lexists(f"{folder}/{mark}") for mark in _ENVIRONMENT_MARKS)


def _too_many(tree: SourceTree) -> BadInput:
    counts = Counter(name.partition("/")[0] for name in tree.files).most_common(_NAMED)
    listed = "".join(f"\n  {count:>9,}  {name}" for name, count in counts)
    return BadInput(
        f"source: {tree.root} has over {MOST_FILES:,} files, the limit. Most are in:{listed}",
        _leave_out(tree.root),
    )


def _too_large(root: Path, sizes: Mapping[str, int]) -> BadInput:
    largest = Counter(sizes).most_common(_NAMED)
    listed = "".join(f"\n  {format_size(size):>9}  {name}" for name, size in largest)
    return BadInput(
        f"source: {root} holds {format_size(sum(sizes.values()))}, over the limit of "
        f"{format_size(MOST_BYTES)}. Its largest files:{listed}",
        f"{_leave_out(root)} Mount data and weights when the image runs.",
    )


def _unreadable(place: Path, error: OSError) -> BadInput:
    return BadInput(
        f"source: {place} cannot be read: {error.strerror}.",
        f"Check its permissions, or name it in {DOCKERIGNORE}.",
    )


def _leave_out(root: Path) -> str:
    # A new .dockerignore would bring back all that git ignores.
    uses_git = (root / GITIGNORE).is_file() and not (root / DOCKERIGNORE).is_file()
    also = f", or in a {DOCKERIGNORE}, which takes its place" * uses_git
    return f"Name what to leave out in {root / (GITIGNORE if uses_git else DOCKERIGNORE)}{also}."
