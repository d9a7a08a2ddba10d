"""Which image `run` and `verify` take when none is named."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from jaxbake.cli import options
from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.matrix import Cell, Matrix, Selectors
from jaxbake.matrix.flags import CellFlags
from jaxbake.pipeline.last_builds import (
    BuiltCell,
    builds_from_elsewhere,
    last_builds,
    newest_build,
)
from jaxbake.progress import Progress
from jaxbake.runtime.choice import chosen_runtime, open_runtime
from jaxbake.runtime.errors import IncompleteImage
from jaxbake.runtime.model import Runtime, StoredImage


class FoundImage(NamedTuple):
    runtime: Runtime
    image: StoredImage
    matrix: Matrix
    cell: Cell


def find_last_image(
    selectors: Selectors, matrix_file: Path | None, runtime_name: str | None, progress: Progress
) -> FoundImage:
    """From this folder, else of its matrix, else a standalone cell that the selectors name.

    Unless a runtime is chosen, it is the one that the image was built in.
    """
    wanted = chosen_runtime(runtime_name)
    runtimes = _Runtimes(progress)
    if not matrix_file and (found := runtimes.first(last_builds(selectors, wanted))):
        return found
    try:
        if isinstance(selectors, CellFlags):
            raise nothing_built(selectors, wanted)
        matrix, cells = options.selection(matrix_file, selectors)
        runtime = runtimes.open(wanted)
        if newest := newest_build(runtime.store, matrix, cells):
            return FoundImage(runtime, newest[1], matrix, newest[0])
        raise nothing_built(selectors, wanted)
    except BadInput as error:
        if not matrix_file and (found := runtimes.first(builds_from_elsewhere(selectors, wanted))):
            return found
        raise runtimes.trouble or error from None


def nothing_built(selectors: Selectors, runtime: str | None) -> BadInput:
    project = selectors.project if isinstance(selectors, CellFlags) else None
    which = f"of {project}" if project else "from this folder"
    others = [value for key, value in vars(selectors).items() if key != "project"]
    fitting = " that fits the selectors" if any(others) else ""
    return BadInput(
        f"There is no build {which}{fitting}{f' in the {runtime} runtime' if runtime else ''}.",
        "Run `jaxbake build` first, with the same selectors and --runtime. "
        "`jaxbake images` lists what was built elsewhere.",
    )


class _Runtimes:
    """Each is opened once. One that worked for a build may be absent here, as on a cluster."""

    def __init__(self, progress: Progress) -> None:
        self.trouble: OutsideTrouble | None = None
        self._progress = progress
        self._opened: dict[str | None, Runtime] = {}

    def open(self, name: str | None) -> Runtime:
        if name not in self._opened:
            self._opened[name] = open_runtime(self._progress, name)
        return self._opened[name]

    def first(self, builds: Iterable[BuiltCell]) -> FoundImage | None:
        absent = set()
        for built in (each for each in builds if each.runtime not in absent):
            try:
                runtime = self.open(built.runtime)
                if image := runtime.store.find(built.image_id):
                    return FoundImage(runtime, image, built.matrix, built.cell)
            except IncompleteImage as trouble:
                self.trouble = self.trouble or trouble
            except OutsideTrouble as trouble:
                self.trouble = self.trouble or trouble
                absent.add(built.runtime)
        return None
