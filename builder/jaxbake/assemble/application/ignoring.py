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
    above = [(f"{root.relative_to(at).as_posix()}/", file) for at, file in _files_above(root)]
    specs = [("", "" if start == "./" else start, _spec(file)) for start, file in above]
    # A folder that its repository ignores is a project of its own.
    kept = [it for it in specs if not (it[1] and it[2].match_file(it[1]))]
    return _GitRules(root, tuple(kept))


@dataclass(frozen=True)
class _GitRules:
    root: Path
    # Where each holds, what is put before a path from there, and the rules. The nearest is first.
    specs: tuple[tuple[str, str, GitIgnoreSpec], ...]

    def inside(self, folder: str) -> IgnoreRules:
        file = self.root / folder / GITIGNORE
        if file.is_symlink() or not file.is_file():  # git follows no such link either
            return self
        return _GitRules(self.root, ((folder, "", _spec(file)), *self.specs))

    def ignores(self, path: str) -> bool:
        for folder, start, spec in self.specs:
            if (verdict := spec.check_file(start + path[len(folder) :]).include) is not None:
                return verdict
        return False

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


def _spec(file: Path) -> GitIgnoreSpec:
    return _compiled(_lines(file))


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
