"""The files of a new project."""

import json
from importlib.metadata import distribution
from pathlib import Path

from jaxbake.files import write_atomically
from jaxbake.matrix import load_matrix, matrix_schema
from jaxbake.net.addresses import redact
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
        **workflow_files(matrix_file.name, _own_requirement()),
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


def workflow_files(matrix_name: str, requirement: str) -> dict[str, str]:
    """Path -> text of the files in .github/. `requirement` is what installs jaxbake."""
    folder = shipped_dir() / "templates/github"
    return {
        f".github/{file.relative_to(folder).as_posix()}": file.read_text()
        .replace("@MATRIX@", json.dumps(matrix_name))
        .replace("@REQUIREMENT@", json.dumps(requirement))
        for file in sorted(folder.rglob("*.yaml"))
    }


def _own_requirement() -> str:
    """What makes pip install this very jaxbake on a CI runner."""
    installed = distribution("jaxbake")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    if "vcs_info" in origin and not origin["url"].startswith("file:"):
        vcs = origin["vcs_info"]
        url = origin["url"] if origin["url"].startswith("ssh:") else redact(origin["url"])
        return f"jaxbake @ {vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"jaxbake=={installed.version}"
