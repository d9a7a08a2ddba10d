"""The files of a new project, but for its workflows."""

import json
from collections.abc import Mapping
from pathlib import Path

from jaxbake.files import write_atomically
from jaxbake.matrix import format_entry, load_matrix, matrix_schema
from jaxbake.places import shipped_dir
from jaxbake.render.store import stored_locks, write_cell


def start_project(
    matrix_file: Path, entry: Mapping[str, object] | None = None
) -> tuple[list[str], list[str]]:
    """Write what is missing and overwrite nothing. Returns the names written and those kept.

    The matrix holds `entry`, or else the samples, which come with their locks.
    """
    folder, templates = matrix_file.parent, shipped_dir() / "templates"
    makefile = (templates / "project.mk").read_text()
    if matrix_file.name != "matrix.yaml":
        makefile = f"MATRIX ?= {matrix_file.name}\n{makefile}"
    files = {
        matrix_file.name: _matrix_text(entry),
        "matrix.schema.json": json.dumps(matrix_schema(), indent=2) + "\n",
        "Makefile": makefile,
    }
    kept = [name for name in files if (folder / name).exists()]
    written = [name for name in files if name not in kept]
    for name in written:
        write_atomically(folder / name, files[name].encode())
    if matrix_file.name in written and entry is None:
        shipped, own = load_matrix(shipped_dir() / "matrix.yaml"), load_matrix(matrix_file)
        for lock in stored_locks(shipped, shipped.cells).values():
            if not (own.images_dir / lock.id).exists():
                write_cell(own, lock)
                written.append(f"images/{lock.id}/")
    return written, kept


def _matrix_text(entry: Mapping[str, object] | None) -> str:
    samples = (shipped_dir() / "matrix.yaml").read_text()
    if entry is None:
        return samples
    keys = "\n    ".join(format_entry({key: value})[1:-1] for key, value in entry.items())
    return f"{samples.partition('images:')[0]}images:\n  - {keys}\n"
