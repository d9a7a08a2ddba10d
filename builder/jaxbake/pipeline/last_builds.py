"""The builds that `run`, `push` and `verify` mean when they are given no image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from jaxbake.assemble.records import built_images, last_built
from jaxbake.matrix import Cell, Matrix, Selectors, load_matrix
from jaxbake.matrix.flags import CellFlags, project_path, source_of
from jaxbake.matrix.selection import fits
from jaxbake.pipeline.history import PastBuild, past_builds
from jaxbake.pipeline.standalone import matrix_of
from jaxbake.render.store import stored_locks
from jaxbake.runtime.model import ImageStore, StoredImage


@dataclass(frozen=True)
class BuiltCell:
    matrix: Matrix
    cell: Cell
    runtime: str
    image_id: str


def last_builds(selectors: Selectors, runtime: str | None) -> Iterator[BuiltCell]:
    """The builds from this folder that fit, newest first. `CellFlags` ask for standalone cells.

    With --project they are that project's, from whichever folder.
    """
    builds = [build for build in past_builds() if runtime in (None, build.runtime)]
    if not isinstance(selectors, CellFlags):
        return _fitting(_from_here(builds), selectors)
    if selectors.project:
        source = source_of(project_path(selectors.project))
        return _fitting([build for build in builds if build.source == source], selectors)
    return _fitting(_from_here([build for build in builds if build.entry]), selectors)


def builds_from_elsewhere(selectors: Selectors, runtime: str | None) -> Iterator[BuiltCell]:
    """The standalone cells that selectors name. Only its id names a project's."""
    is_named = any(vars(selectors).values()) and not getattr(selectors, "project", None)
    builds = [
        build
        for build in (past_builds() if is_named else ())
        if build.entry and runtime in (None, build.runtime) and (selectors.id or not build.source)
    ]
    return _fitting(builds, selectors)


def newest_build(
    store: ImageStore, matrix: Matrix, cells: Sequence[Cell]
) -> tuple[Cell, StoredImage] | None:
    """Of these cells, the one that was built last, from whichever folder."""
    locks = stored_locks(matrix, cells)
    locked = [cell for cell in cells if cell.id in locks]
    for cell in sorted(locked, key=lambda cell: -last_built(locks[cell.id], cell)):
        for _, image in built_images(store, locks[cell.id], cell):
            return cell, image
    return None


def _from_here(builds: list[PastBuild]) -> list[PastBuild]:
    """A project's build also counts in its own folder, and in those below that have none."""
    here = Path.cwd()
    if own := [build for build in builds if here in (Path(build.folder), build.source)]:
        return own
    for folder in (here, *here.parents):
        if found := [build for build in builds if build.source == folder]:
            return found
        if (folder / "matrix.yaml").exists() or (folder / ".git").exists():
            break  # another project starts here
    return []


def _fitting(builds: list[PastBuild], selectors: Selectors) -> Iterator[BuiltCell]:
    matrices: dict[str, Matrix] = {}
    for build in builds:
        if build.entry:
            matrix = matrix_of(build)
        elif build.matrix in matrices:
            matrix = matrices[build.matrix]
        elif Path(build.matrix).exists():
            matrix = matrices[build.matrix] = load_matrix(Path(build.matrix))
        else:
            continue
        for cell in matrix.cells:
            if cell.id == build.id and fits(cell, selectors):
                yield BuiltCell(matrix, cell, build.runtime, build.image_id)
