"""The folder in which `run` starts a command."""

import re
from collections.abc import Sequence
from pathlib import Path

from jaxbake.matrix import Cell
from jaxbake.oci.image import Image
from jaxbake.spec.paths import APP

_SCRIPT = re.compile(r"[\w.][\w./-]*\.(py|sh|ipynb)|\./\S+")


def other_workdir(image: Image, cell: Cell | None, command: Sequence[str]) -> Path | str | None:
    """None for the current folder, which it is unless the command is meant for the project's.

    A `Path` is on the host, where what the command writes is kept. Text is a path in the image.
    """
    own: str | None = image.config.get("WorkingDir") if cell is None or _has_own(cell) else None
    # Nobody can write in /app, so a command from there works here, with the image's files.
    own = None if own in ("/", APP) and not (cell and cell.workdir) else own
    entrypoint = image.config.get("Entrypoint") or ()
    if own and (entrypoint or not command):
        return own
    words = [*entrypoint, *(command or image.config.get("Cmd") or ())]
    names = _names_in(words) if words else []
    if any(_has(Path.cwd(), name) for name in names):
        return None
    # Only the image has what `setup` made, and `workdir` may be anywhere in it.
    if cell and cell.source and not (cell.setup or cell.workdir):
        source = (cell.folder / cell.source).resolve()
        if source.is_dir():
            return source if any(_has(source, name) for name in names) else None
    return own if any(map(_SCRIPT.fullmatch, names)) else None


def _has_own(cell: Cell) -> bool:
    return bool(cell.source or cell.workdir)


def _names_in(command: Sequence[str]) -> list[str]:
    """The script or module that the command names, else each word that could be a path."""
    if Path(command[0]).name.startswith("python") and "-c" in command[1:2]:
        return []
    words = [word.partition("::")[0] for text in command for word in text.split()]
    if script := next(filter(_SCRIPT.fullmatch, words), None):
        return [script]
    names = [word for word in words[1:] if re.fullmatch(r"\w[\w./-]*", word)]
    if "-m" in words[:-1]:
        names.append(words[words.index("-m") + 1].replace(".", "/") + ".py")
    return names


def _has(folder: Path, name: str) -> bool:
    try:
        return (folder / name).exists()
    except OSError:  # a word too long for a name
        return False
