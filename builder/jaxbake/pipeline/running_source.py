"""`run` works in the user's folder, while an application has its files in the image."""

import os
import posixpath
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from jaxbake.assemble.application.source import read_source_tree
from jaxbake.errors import BadInput
from jaxbake.matrix import Cell
from jaxbake.progress import Progress
from jaxbake.runtime.model import Job, Launch, Runtime, StoredImage
from jaxbake.spec.labels import APPLICATION_LABEL

_WHICH_ARE_FILES = 'for path; do if [ -f "$path" ]; then printf "%s\\0" "$path"; fi; done'
_LONGEST_PATH = 255


def with_files_of_image(
    launch: Launch, runtime: Runtime, image: StoredImage, progress: Progress
) -> Launch:
    """A word that names no file here, but one in the image's working folder, means that one."""
    config, workdir = image.config, image.config.get("WorkingDir")
    if image.labels.get(APPLICATION_LABEL) != "true" or workdir in (None, "", launch.workdir):
        return launch
    words = [*(config.get("Entrypoint") or ()), *(launch.command or config.get("Cmd") or ())]
    here = Path(launch.workdir or launch.folder)
    paths = {
        position: posixpath.normpath(f"{workdir}/{name}")
        for position, word in enumerate(words)
        if (name := _file_name(word, position)) and not os.path.lexists(here / name)
    }
    if not paths:
        return launch
    search = ["/bin/sh", "-c", _WHICH_ARE_FILES, "sh", *paths.values()]
    found = runtime.run(image, Job("looking for files", search, read_only=True)).stdout.split("\0")
    taken = {position: path for position, path in paths.items() if path in found}
    for position, path in taken.items():
        words[position] = words[position].removesuffix(_file_name(words[position], position)) + path
        progress.note(f"Taking {path} from the image.")
    return replace(launch, command=words, is_whole=True) if taken else launch


def warn_of_edits(cell: Cell, built: float, start: Path, progress: Progress) -> None:
    """In the source's own folder Python finds the edited files, but for a package under src/."""
    with suppress(BadInput):  # whatever has become of the folder, the image runs
        tree = read_source_tree(cell)
        of_image = "src/" if start == tree.root else ""
        for name, file in tree.files.items():
            if name.startswith(of_image) and name.endswith(".py") and file.status.st_mtime > built:
                progress.warn(
                    f"{name} has changed since the image was built, and Python will find the "
                    "image's copy. `jaxbake build` takes the change in."
                )
                return


def _file_name(word: str, position: int) -> str:
    """The relative path that a word may be, alone or after `--option=`. A program is on PATH."""
    name = word.partition("=")[2] if word.startswith("-") else word
    is_like_a_file = "/" in name or (position > 0 and "." in name)
    is_plain = name.isprintable() and len(os.fsencode(name)) <= _LONGEST_PATH
    return name if is_like_a_file and is_plain and not name.startswith("/") else ""
