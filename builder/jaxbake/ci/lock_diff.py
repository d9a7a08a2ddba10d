"""How images/, and the applications above them, differ from what a git commit holds."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from jaxbake.assemble.application.ignoring import DOCKERIGNORE, GITIGNORE
from jaxbake.assemble.application.source import read_source_tree, source_folder
from jaxbake.cache.leases import scratch_dir
from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.lock.model import Lock
from jaxbake.matrix import Cell, Matrix, load_matrix
from jaxbake.matrix.cell import APPLICATION_KEYS, CHECK_KEYS
from jaxbake.render.cell_files import LOCK_FILE, SCRIPT_FOLDERS
from jaxbake.spec.paths import CONDA


class BaseCommit:
    """The commit that the working tree is compared with."""

    def __init__(self, matrix: Matrix, revision: str) -> None:
        self.folder, self.images = matrix.path.parent, matrix.images_dir.name
        self._matrix_name = matrix.path.name
        found = _git(
            self.folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        )
        if found is None:
            raise BadInput(
                f"git knows no commit {revision!r} in {self.folder.absolute()}.",
                "Name one that this checkout has; a shallow clone may have to fetch it.",
            )
        self.commit = found.strip()

    def changed_cells(self, ids: list[str]) -> set[str]:
        """The ids whose folder in images/ has changed; all of them if a shared script has."""
        images = self.folder.resolve() / self.images
        inside = [path.relative_to(images).parts for path in self._files if images in path.parents]
        folders = {parts[0] for parts in inside if parts[1:]}
        return set(ids) if folders & set(SCRIPT_FOLDERS) else folders & set(ids)

    def changed_applications(self, cells: Sequence[Cell]) -> set[str]:
        """The ids of those that have changed where no lock shows it: in keys, code or files."""
        before = self._cells()
        return {
            cell.id
            for cell in cells
            if _above_the_stack(cell) != _above_the_stack(before.get(cell.id, Cell(cell.cuda)))
            or self._has_other_files(cell)
        }

    def lock(self, cell_id: str) -> Lock | None:
        text = _git(self.folder, "show", f"{self.commit}:./{self.images}/{cell_id}/{LOCK_FILE}")
        try:
            return Lock.model_validate_json(text) if text else None
        except ValidationError:
            return None

    @cached_property
    def _top(self) -> Path:
        return Path((_git(self.folder, "rev-parse", "--show-toplevel") or "").rstrip("\n"))

    @cached_property
    def _files(self) -> list[Path]:
        """Each that was changed, added or removed. A submodule counts as one."""
        files: list[Path] = []
        for question in (
            ("diff", "--name-only", "--no-renames", "-z", self.commit, "--"),
            ("ls-files", "--others", "--exclude-standard", "-z"),
        ):
            if (names := _git(self._top, *question)) is None:
                raise OutsideTrouble(f"git could not compare {self.folder} with {self.commit}.")
            files += [self._top / name for name in names.split("\0") if name]
        return files

    def _has_other_files(self, cell: Cell) -> bool:
        places = {(cell.folder / each).resolve() for each in (cell.source, cell.project) if each}
        if not all(place.is_relative_to(self._top) for place in places):
            return True  # this repository cannot tell
        changed = [it for it in self._files if any(map(it.is_relative_to, places))]
        if any(place.is_relative_to(it) for it in self._files for place in places):
            return True
        if not (changed and cell.source and places == {source_folder(cell)}):
            return bool(changed)
        # A file that the image does not get is no change, unless it says which those are.
        tree = read_source_tree(cell)
        return any(
            it.relative_to(tree.root).as_posix() in tree.files
            or it.name in (DOCKERIGNORE, GITIGNORE)
            or not os.path.lexists(it)
            for it in changed
        )

    def _cells(self) -> dict[str, Cell]:
        """As the commit's matrix has them; none if it has no matrix that can be read."""
        text = _git(self.folder, "show", f"{self.commit}:./{self._matrix_name}")
        with scratch_dir() as folder, suppress(BadInput):
            (folder / self._matrix_name).write_bytes(os.fsencode(text or ""))
            return {cell.id: cell for cell in load_matrix(folder / self._matrix_name).cells}
        return {}


def _above_the_stack(cell: Cell) -> list[object]:
    return [getattr(cell, key) for key in (*APPLICATION_KEYS, *CHECK_KEYS)]


def lock_changes(before: Lock, after: Lock) -> list[tuple[str, str, str]]:
    """Each row that differs: its name, and both values, with `-` for one that is absent."""
    old, new = dict(_rows(before)), dict(_rows(after))
    names = [name for name in new | old if old.get(name) != new.get(name)]
    return [(name, old.get(name) or "-", new.get(name) or "-") for name in names]


def _rows(lock: Lock) -> Iterator[tuple[str, str]]:
    """The lock as (name, value) rows. The envelope is first, since it matters most."""
    yield "oldest driver", lock.envelope.driver
    yield "compute capabilities", ", ".join(lock.envelope.compute_capabilities)
    yield "base", "@".join(filter(None, (lock.base.reference, lock.base.digest)))
    for suffix, environment in zip(("", " (torch's own)"), lock.environments, strict=False):
        yield from ((name + suffix, version) for name, version in environment.versions.items())
    compilers = (*lock.toolchain, *lock.c_compiler)
    prefixes = {"conda": lock.python.packages, "toolchain": compilers, CONDA: lock.added_conda}
    for kind, packages in prefixes.items():
        yield from ((f"{it.name} ({kind})", f"{it.version} {it.build}") for it in packages)
    yield from ((f"{name} (apt)", "installed") for name in lock.apt)


def _git(folder: Path, *words: str) -> str | None:
    try:
        run = subprocess.run(["git", *words], cwd=folder, capture_output=True, check=False)
    except FileNotFoundError:
        raise OutsideTrouble("Comparing with a commit needs git, which is not on PATH.") from None
    return None if run.returncode else os.fsdecode(run.stdout)
