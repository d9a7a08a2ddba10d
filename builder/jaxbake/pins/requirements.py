"""Walking requirements files, and the `packages` of a cell that may name them; their markers."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from packaging.requirements import Requirement
from packaging.version import Version

from jaxbake.compat.versions import minor_of
from jaxbake.errors import BadInput
from jaxbake.matrix import Cell, is_requirements_file
from jaxbake.net.addresses import redact
from jaxbake.platforms import Platform
from jaxbake.text import as_text

INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(\S.*)")
OPTION = re.compile(r"--[a-z][a-z-]*|-[ife]")
ARCHIVE = re.compile(r"[\d/-].*\.(whl|tar\.gz|zip)($|[\s;#\[])")  # jaraco.zip would be a name
_COMMENT = re.compile(r"(^|\s)#.*")
_HASH = re.compile(r"\s--hash[=\s]\S+")


@dataclass(frozen=True)
class Line:
    text: str
    where: str  # how a message names it
    folder: Path  # where its relative paths start
    installs: bool = True  # else it was reached through `-c`


def package_lines(cell: Cell) -> Iterator[tuple[str, Line]]:
    """Each requirement in `packages`, after the item of that list which it came from."""
    for item in cell.packages:
        text = f"-r {item}" if is_requirements_file(item) else item
        for line in _expanded(Line(text, "`packages`", cell.folder), ()):
            yield item, replace(line, text=_checked(_HASH.sub("", line.text).strip(), line.where))


def walk(
    path: Path, where: str, installs: bool = True, parents: tuple[Path, ...] = ()
) -> Iterator[Line]:
    """The lines of a requirements file, with each `-r` and `-c` replaced by those of its file."""
    if path in parents:
        raise BadInput(f"{where}: {path.name} includes itself.", "Remove that line.")
    for place, text in logical_lines(path, where):
        yield from _expanded(Line(text, place, path.parent, installs), (*parents, path))


def _expanded(line: Line, parents: tuple[Path, ...]) -> Iterable[Line]:
    if not (include := INCLUDE.fullmatch(line.text)):
        return [line]
    installs = line.installs and include[1] in ("-r", "--requirement")
    return walk(included_file(include, line.folder, line.where), line.where, installs, parents)


def included_file(include: re.Match[str], folder: Path, where: str) -> Path:
    name = include[2].strip("'\"")
    if "://" in name or not name.isprintable():
        raise BadInput(
            f"{where}: {redact(name)!r} is not the path of a file.",
            "Save that file beside this one, and include it by its name.",
        )
    return Path(os.path.realpath(folder / name))  # `resolve` raises on a loop of links


def logical_lines(path: Path, where: str) -> Iterator[tuple[str, str]]:
    """Each line's place and text, with continuations joined and comments removed."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise BadInput(
            f"{where}: cannot read the requirements file {path}: {error.strerror}.",
            "A relative path starts at the folder of the file that names it.",
        ) from None
    pending = ""
    for number, line in enumerate([*as_text(raw).splitlines(), ""], 1):
        pending += _COMMENT.sub("", line).rstrip()
        if pending.endswith("\\"):
            pending = pending[:-1] + " "
            continue
        if whole := pending.strip():
            yield f"{path}, line {number}", whole
        pending = ""


@lru_cache(maxsize=8192)  # a search reads the same files again and again
def parse_requirement(text: str) -> Requirement | None:
    """None for an invalid line, and for one that `packaging` accepts but uv would reject."""
    try:
        requirement = Requirement(text)
        for clause in requirement.specifier:
            Version(clause.version.removesuffix(".*"))
        urlsplit(requirement.url or "")
    except (ValueError, RecursionError):
        return None
    return requirement


def applies(
    requirement: Requirement, python: str, platform: Platform, extras: Collection[str] = ()
) -> bool:
    """Whether its marker holds in the image, whatever the host is."""
    if not (marker := requirement.marker):
        return True
    image = platform.markers | {"python_version": minor_of(python)}
    image |= {"python_full_version": python, "implementation_version": python}
    try:
        return any(marker.evaluate(image | {"extra": extra}) for extra in ("", *extras))
    except (ValueError, KeyError):  # a comparison with no meaning, which uv takes for false
        return False


def shown(line: str) -> str:
    """A line for a message: without its logins, and short, for it may be of a binary file."""
    return repr(redact(line)[:120])


def _checked(line: str, where: str) -> str:
    if re.match(r"(-e|--editable)?[\s=]*\.{1,2}($|[/\[])", line) and not ARCHIVE.search(line):
        raise BadInput(
            f"{where}: this line installs a folder, which a lock cannot hold.",
            "Remove it, and add that code in a child image. `project` leaves such lines out.",
        )
    if option := OPTION.match(line):
        raise BadInput(
            f"{where}: the option {option[0]} is not supported.",
            "Name sources in the entry's `indexes` or `find_links`, and list only requirements.",
        )
    requirement = parse_requirement(line)
    if "://" in line or ARCHIVE.search(line) or (requirement and requirement.url):
        raise BadInput(
            f"{where}: this line names an address, and locks hold none.",
            "Put its wheel in a `find_links` folder or on an index, and ask for it by name. "
            "A file with pins may name addresses and commits as the entry's `project`.",
        )
    if not requirement:
        raise BadInput(
            f"{where}: {shown(line)} is not a requirement.", "Write it like `flax` or `optax>=0.2`."
        )
    return line
