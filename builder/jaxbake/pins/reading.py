"""Reading the file that a cell's `project` names."""

import hashlib
import os
import re
from pathlib import Path

from jaxbake.compat.lookup import PYTHONS
from jaxbake.errors import BadInput
from jaxbake.matrix import Cell
from jaxbake.pins.model import PinsFile
from jaxbake.pins.pinned_text import read_pinned_text
from jaxbake.pins.requirements import INCLUDE, included_file, logical_lines
from jaxbake.pins.uv_lock import read_uv_lock
from jaxbake.text import as_text

_PYTHON_FILE = ".python-version"


def read_project(cell: Cell) -> PinsFile:
    path = _path(cell)
    try:
        text = as_text(path.read_bytes())
    except OSError as error:
        raise BadInput(
            f"`project`: cannot read {path}: {error.strerror}.",
            "Name a uv.lock or a requirements file. A relative path starts at the matrix's folder.",
        ) from None
    is_toml = path.suffix == ".toml" or re.search(r"^\[\[package\]\]|^version = ", text, re.M)
    return read_uv_lock(path, text) if is_toml or path.name == "uv.lock" else read_pinned_text(path)


def project_checksum(cell: Cell) -> str:
    """Covers the file, its includes and `.python-version`, but not their line endings.

    Locks store it, so the order of the files is fixed: breadth first, and then by path.
    """
    paths, texts = [_path(cell)], [own_python(cell) or ""]
    for path in paths:
        if path.is_file():
            includes = {
                included_file(include, path.parent, place)
                for place, line in logical_lines(path, "`project`")
                if (include := INCLUDE.fullmatch(line))
            }
            paths += sorted(includes - set(paths))
            texts += path.read_text("utf-8", "replace").splitlines()
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()


def own_addresses(cell: Cell) -> dict[str, str]:
    """File name -> the address that the project gives it, on any Python."""
    project = read_project(cell)
    pins = {pin for minor in PYTHONS for pin in project.on(f"{minor}.99", cell.platform).pins}
    return {link.file: link.url for pin in pins for link in pin.links}


def own_python(cell: Cell) -> str | None:
    """The release in the `.python-version` beside the project's file."""
    path = _path(cell).with_name(_PYTHON_FILE)
    found = path.is_file() and re.search(r"\b3\.[0-9]+", as_text(path.read_bytes()))
    return found[0] if found else None


def _path(cell: Cell) -> Path:
    return Path(os.path.realpath(cell.folder / (cell.project or "")))
