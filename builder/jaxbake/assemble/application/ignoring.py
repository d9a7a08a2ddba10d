"""Which files of a folder its .dockerignore leaves out, or else git's ignore files."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pathspec import GitIgnoreSpec

from jaxbake.errors import BadInput
from jaxbake.limits import SETTINGS, read_limited
from jaxbake.text import as_text

DOCKERIGNORE, GITIGNORE = ".dockerignore", ".gitignore"


class IgnoreRules(Protocol):
    """Paths start at the source's folder, and a folder's ends in a slash."""

    def inside(self, folder: str) -> "IgnoreRules": ...

    def ignores(self, path: str) -> bool: ...

    def may_keep_part_of(self, folder: str) -> bool: ...


def ignore_rules(root: Path) -> IgnoreRules:
    if (root / DOCKERIGNORE).is_file():
        return _DockerRules(tuple(_docker_patterns(root / DOCKERIGNORE)))
    above = [_GitFile(file, before=root.relative_to(at).parts) for at, file in _files_above(root)]
    # A folder that its repository ignores is a project of its own.
    return _GitRules(root, tuple(it for it in above if not it.ignores_its_start))


class _GitFile:
    """`folder` is where it lies in the source. `before` leads from a file above to the source."""

    def __init__(self, file: Path, folder: str = "", before: tuple[str, ...] = ()) -> None:
        self._folder, self._before = folder, "".join(f"{part}/" for part in before)
        lines = _lines(file)
        # pathspec takes `a/` for the contents of a folder, so a folder is matched as a file is.
        self._for_files = _compiled([it for it in lines if not it.rstrip().endswith("/")])
        self._for_folders = _compiled([re.sub(r"/ *$", "", it) for it in lines])

    @property
    def ignores_its_start(self) -> bool:
        return bool(self._before and self.verdict(""))

    def verdict(self, path: str) -> bool | None:
        own = self._before + path.removeprefix(self._folder)
        spec = self._for_folders if own.endswith("/") else self._for_files
        return spec.check_file(own.rstrip("/")).include


@dataclass(frozen=True)
class _GitRules:
    root: Path
    files: tuple[_GitFile, ...]  # the nearest is first

    def inside(self, folder: str) -> IgnoreRules:
        file = self.root / folder / GITIGNORE
        if file.is_symlink() or not file.is_file():  # git follows no such link either
            return self
        return _GitRules(self.root, (_GitFile(file, folder), *self.files))

    def ignores(self, path: str) -> bool:
        verdicts = (file.verdict(path) for file in self.files)
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def may_keep_part_of(self, folder: str) -> bool:
        return False


@dataclass(frozen=True)
class _DockerRules:
    """Docker's patterns all start at the top, and can take a file back from an ignored folder."""

    patterns: tuple[tuple[str, bool, GitIgnoreSpec], ...]  # its text, whether it ignores, itself

    def inside(self, folder: str) -> IgnoreRules:
        return self

    def ignores(self, path: str) -> bool:
        parts = path.rstrip("/").split("/")
        with_parents = ["/".join(parts[: count + 1]) for count in range(len(parts))]
        for _, ignores, spec in reversed(self.patterns):
            if any(map(spec.match_file, with_parents)):
                return ignores
        return False

    def may_keep_part_of(self, folder: str) -> bool:
        taken_back = (text for text, ignores, _ in self.patterns if not ignores)
        starts = (re.split(r"[*?[\\]", text)[0] for text in taken_back)
        return any(start.startswith(folder) or folder.startswith(start) for start in starts)


def _docker_patterns(file: Path) -> Iterator[tuple[str, bool, GitIgnoreSpec]]:
    for line in _lines(file):
        if line.strip() and not line.startswith("#"):
            text = posixpath.normpath(line.strip().removeprefix("!").strip()).lstrip("/")
            anchored = "/" + re.sub(r"\*\*(?=[^/*])", "**/*", text)
            if text not in ("", "."):
                yield text, not line.strip().startswith("!"), _compiled([anchored])


def _files_above(root: Path) -> Iterator[tuple[Path, Path]]:
    """The ignore files of the repository that the folder lies in, each with where it starts."""
    top = next((it for it in (root, *root.parents) if (it / ".git").exists()), None)
    if top is None:
        return
    files = [(it, it / GITIGNORE) for it in root.parents if it.is_relative_to(top)]
    yield from (it for it in (*files, (top, top / ".git/info/exclude")) if it[1].is_file())


def _compiled(lines: list[str]) -> GitIgnoreSpec:
    """To git, a pattern that is malformed matches nothing."""
    try:
        return GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error):
        sound = [line for line in lines if len(lines) > 1 and len(_compiled([line]))]
        return GitIgnoreSpec.from_lines(sound)


def _lines(file: Path) -> list[str]:
    try:
        return as_text(read_limited(file, SETTINGS)).splitlines()
    except OSError as error:
        raise BadInput(
            f"{file} cannot be read: {error.strerror}.", "Check its permissions."
        ) from None
