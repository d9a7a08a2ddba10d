"""Which folder each build was started from, so that later commands there can find it."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from jaxbake.files import write_atomically
from jaxbake.formats import parse_json
from jaxbake.limits import read_record
from jaxbake.matrix import Cell, Matrix
from jaxbake.places import state_dir


class PastBuild(BaseModel, frozen=True):
    version: Literal[1] = 1
    folder: str  # the current one, at the time
    matrix: str  # its path
    id: str
    entry: dict[str, Any] | None = None  # of a standalone cell, whose matrix is no file
    runtime: str
    image_id: str

    @property
    def source(self) -> Path | None:
        """The folder of the project that --project named."""
        return Path(self.entry["source"]) if self.entry and "source" in self.entry else None


def remember_build(matrix: Matrix, cell: Cell, runtime: str, image_id: str) -> None:
    """It takes the place of the last build of that cell from this folder in that runtime."""
    folder, path = str(Path.cwd()), str(matrix.path)
    entry = cell.entry() if matrix.is_standalone else None
    build = PastBuild(
        folder=folder, matrix=path, id=cell.id, entry=entry, runtime=runtime, image_id=image_id
    )
    name = hashlib.sha256(os.fsencode("\0".join([folder, path, cell.id, runtime]))).hexdigest()[:24]
    # Unlike pydantic, `json` can write a path that is not UTF-8.
    write_atomically(_folder() / f"{name}.json", json.dumps(build.model_dump(), indent=2).encode())


def past_builds() -> list[PastBuild]:
    """Newest first. Building again mends a damaged record."""
    builds = []
    for path in _folder().glob("*.json"):
        with suppress(ValueError, FileNotFoundError):
            build = PastBuild.model_validate(parse_json(read_record(path)))
            builds.append((path.stat().st_mtime_ns, build))
    return [build for _, build in sorted(builds, key=lambda each: -each[0])]


def _folder() -> Path:
    return state_dir() / "history"
