"""Reading the file that a cell's `project` names."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path

from jaxbake.compat.lookup import PYTHONS
from jaxbake.errors import BadInput
from jaxbake.limits import PROJECT, SETTINGS, read_limited
from jaxbake.matrix import Cell
from jaxbake.pins.model import PinsFile
from jaxbake.pins.pinned_text import read_pinned_text
from jaxbake.pins.requirements import INCLUDE, FileSet, included_file, logical_lines
from jaxbake.pins.uv_lock import read_uv_lock
from jaxbake.text import as_text

_PYTHON_FILE = ".python-version"


def read_project(cell: Cell) -> PinsFile:
    path = _path(cell)
    try:
        text = as_text(read_limited(path, PROJECT))
    except OSError as error:
        raise BadInput(
            f"`project`: cannot read {path}: {error.strerror}.",
            "Name a uv.lock or a requirements file. A relative path starts at the matrix's folder.",
        ) from None
    is_toml = path.suffix == ".toml" or re.search(r"^\[\[package\]\]|^version = ", text, re.M)
    return read_uv_lock(path, text) if is_toml or path.name == "uv.lock" else read_pinned_text(path)


def project_checksum(cell: Cell) -> str:
    """Covers the file, its includes and `.python-version`, but not how they were saved."""
    return _checksum(cell, as_text)


def released_project_checksum(cell: Cell) -> str:
    """What earlier locks hold. It differs only for a file that is not plain UTF-8."""
    return _checksum(cell, lambda content: content.decode("utf-8", "replace"))


def _checksum(cell: Cell, decode: Callable[[bytes], str]) -> str:
    """Locks store it, so the order of the files is fixed: breadth first, and then by path."""
    paths, texts, files = [_path(cell)], [own_python(cell) or ""], FileSet()
    for path in paths:
        if path.is_file():
            content = files.read(path, "`project`")
            includes = {
                included_file(include, path.parent, place)
                for place, line in logical_lines(path, content)
                if (include := INCLUDE.fullmatch(line))
            }
            paths += sorted(includes - set(paths))
            texts += decode(content).splitlines()
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()


def own_addresses(cell: Cell) -> dict[str, str]:
    """File name -> the address that the project gives it, on any Python."""
    project = read_project(cell)
    pins = {pin for minor in PYTHONS for pin in project.on(f"{minor}.99", cell.platform).pins}
    return {link.file: link.url for pin in pins for link in pin.links}


def own_python(cell: Cell) -> str | None:
    """The release in the `.python-version` beside the project's file."""
    path = _path(cell).with_name(_PYTHON_FILE)
    text = as_text(read_limited(path, SETTINGS)) if path.is_file() else ""
    found = re.search(r"^[^#\n]*?\b(3\.[0-9]{1,3})", text, re.MULTILINE)
    return found[1] if found else None


def _path(cell: Cell) -> Path:
    return Path(os.path.realpath(cell.folder / (cell.project or "")))
