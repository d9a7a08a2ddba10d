"""The `packages` of a cell, with its requirements files read in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from jaxbake.errors import BadInput
from jaxbake.matrix import Cell, is_requirements_file

INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(\S.*)")
_COMMENT = re.compile(r"(^|\s)#.*")
_HASH = re.compile(r"\s--hash[=\s]\S+")


@dataclass(frozen=True)
class Wanted:
    text: str
    entry: str  # the item of `packages` that it came from
    only_constrains: bool = False


def wanted_packages(cell: Cell) -> tuple[Wanted, ...]:
    return tuple(
        Wanted(text, entry, only_constrains)
        for entry in cell.packages
        for text, only_constrains in _expand(
            f"-r {entry}" if is_requirements_file(entry) else entry,
            cell.folder,
            "`packages`",
        )
    )


def _expand(
    line: str, folder: Path, where: str, parents: tuple[Path, ...] = ()
) -> Iterator[tuple[str, bool]]:
    include = INCLUDE.fullmatch(line)
    if not include:
        yield _checked(line, where), False
        return
    path = (folder / include[2]).resolve()
    if path in parents:
        raise BadInput(f"{where}: {path.name} includes itself.", "Remove that line.")
    is_constraint = include[1] in ("-c", "--constraint")
    for number, whole in logical_lines(path, where):
        inner = _HASH.sub("", whole).strip()
        place = f"{path}, line {number}"
        for text, only_constrains in _expand(inner, path.parent, place, (*parents, path)):
            yield text, only_constrains or is_constraint


def logical_lines(path: Path, where: str) -> Iterator[tuple[int, str]]:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise BadInput(
            f"{where}: cannot read the requirements file {path}: {error.strerror}.",
            "A relative path starts at the folder of the file that names it.",
        ) from None
    encoding = "utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    pending = ""
    for number, line in enumerate([*raw.decode(encoding, "replace").splitlines(), ""], 1):
        pending += _COMMENT.sub("", line).rstrip()
        if pending.endswith("\\"):
            pending = pending[:-1] + " "
            continue
        if whole := pending.strip():
            yield number, whole
        pending = ""


def _checked(line: str, where: str) -> str:
    if line.startswith("-"):
        raise BadInput(
            f"{where}: the option {re.split(r'[= ]', line)[0]} is not supported.",
            "Name sources in the entry's `indexes` or `find_links`, and list only requirements.",
        )
    try:
        has_address = "://" in line or bool(Requirement(line).url)
    except InvalidRequirement:
        raise BadInput(
            f"{where}: {line!r} is not a requirement.", "Write it like `flax` or `optax>=0.2`."
        ) from None
    if has_address:
        raise BadInput(
            f"{where}: this line names an address, and locks hold none.",
            "Put its wheel in a `find_links` folder or on an index, and ask for it by name.",
        )
    return line
