"""The files of a new project, but for its workflows."""

import json
from pathlib import Path

from jaxbake.files import write_atomically
from jaxbake.matrix import load_matrix, matrix_schema
from jaxbake.places import shipped_dir
from jaxbake.render.store import stored_locks, write_cell


def start_project(matrix_file: Path) -> tuple[list[str], list[str]]:
    """Write what is missing and overwrite nothing. Returns the names written and those kept."""
    folder, templates = matrix_file.parent, shipped_dir() / "templates"
    makefile = (templates / "project.mk").read_text()
    if matrix_file.name != "matrix.yaml":
        makefile = f"MATRIX ?= {matrix_file.name}\n{makefile}"
    files = {
        matrix_file.name: (shipped_dir() / "matrix.yaml").read_text(),
        "matrix.schema.json": json.dumps(matrix_schema(), indent=2) + "\n",
        "Makefile": makefile,
    }
    kept = [name for name in files if (folder / name).exists()]
    written = [name for name in files if name not in kept]
    for name in written:
        write_atomically(folder / name, files[name].encode())
    if matrix_file.name in written:
        shipped, own = load_matrix(shipped_dir() / "matrix.yaml"), load_matrix(matrix_file)
        for lock in stored_locks(shipped, shipped.cells).values():
            if not (own.images_dir / lock.id).exists():
                write_cell(own, lock)
                written.append(f"images/{lock.id}/")
    return written, kept
