"""Reading pinned requirements, as pip-compile, `uv export` and `pip freeze` write them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxbake.errors import BadInput
from jaxbake.net.addresses import as_url, with_variables
from jaxbake.pins.model import Pin, PinsFile, ProjectPins, normal_version
from jaxbake.pins.requirements import (
    ARCHIVE,
    OPTION,
    FileSet,
    applies,
    parse_requirement,
    shown,
)
from jaxbake.platforms import Platform
from jaxbake.sources.git import parse_git_source
from jaxbake.sources.listing import Link

_HASH = re.compile(r"\s--hash[=\s]+(\w+):(\S+)")
_EDITABLE = re.compile(r"(-e|--editable)[\s=]*")
_FILE = re.compile(r"(?=.{1,255}$)([\w.-]+?)-([0-9][^-]*)(-.+\.whl|\.tar\.gz|\.zip)")
_NAMED = re.compile(r"([\w.-]+ *(\[.*?\])?) *@ *")
_LOCAL = re.compile(r"([\w.-]+(\[.*\])? *@ *)?([./]|file:)")


@dataclass(frozen=True)
class _ParsedLine:
    requirement: Requirement
    pin: Pin | None
    installs: bool


def read_pinned_text(path: Path) -> PinsFile:
    own: list[str] = []
    lines = list(_parsed_lines(path, own))
    if not any(line.pin for line in lines):
        raise BadInput(
            f"`project`: {path} pins no version.",
            "Name a uv.lock or a file of `name==version` lines. Loose ones go in `packages`.",
        )

    def on(python: str, platform: Platform) -> ProjectPins:
        ours = [line for line in lines if applies(line.requirement, python, platform)]
        loose = [line.requirement for line in ours if line.installs and not line.pin]
        wanted = {canonicalize_name(line.requirement.name) for line in ours if line.installs}
        pins: dict[str, Pin] = {}
        for pin in filter(None, (line.pin for line in ours)):
            first = pins.setdefault(pin.name, replace(pin, installs=pin.name in wanted))
            if _as_version(first) != _as_version(pin):
                raise BadInput(
                    f"`project`: {path} pins {pin.name} to {first.version} and {pin.version}.",
                    "Remove one of those lines.",
                )
        # A pin is asked for by its name alone, so its extras are asked for beside it.
        loose += [
            Requirement(f"{line.pin.name}[{','.join(sorted(line.requirement.extras))}]")
            for line in ours
            if line.pin and line.installs and line.requirement.extras
        ]
        unpinned = tuple(str(requirement).partition(";")[0] for requirement in loose)
        return ProjectPins(tuple(pins.values()), unpinned, from_folders=tuple(own))

    return PinsFile(on)


def _parsed_lines(path: Path, own: list[str]) -> Iterator[_ParsedLine]:
    """Appends to `own` the packages that are pinned to a folder."""
    for line in FileSet().walk(path, "`project`"):
        text = _HASH.sub("", line.text).strip()
        is_editable = _EDITABLE.match(text)
        text = text[is_editable.end() :] if is_editable else text
        if OPTION.match(text):
            continue  # the entry names the sources, and pip's other options mean nothing here
        if _is_own(text, bool(is_editable)):
            own += re.findall(r"^([\w.-]+) *@ *file:", text)  # as `pip freeze` lists conda's
        else:
            hashes = frozenset(d for kind, d in _HASH.findall(line.text) if kind == "sha256")
            requirement = _requirement(text, line.folder, line.where)
            yield _ParsedLine(requirement, _pin(requirement, hashes, line.where), line.installs)


def _is_own(text: str, is_editable: bool) -> bool:
    # Not `-e git+git@host:repository`, which is someone's package and must not vanish.
    is_folder = _LOCAL.match(text) or (is_editable and not re.search(r"://|^\w+\+", text))
    return bool(is_folder) and not ARCHIVE.search(text)


def _requirement(text: str, folder: Path, place: str) -> Requirement:
    address, *rest = re.split(r"\s*;\s+|\s+;\s*", text, maxsplit=1)
    named = _NAMED.match(address)
    location = address[named.end() :] if named else address
    with suppress(ValueError):  # a malformed address fails again below, with a message
        if "://" in location or ARCHIVE.search(location):
            parts = urlsplit(location)
            file = _FILE.fullmatch(unquote(parts.path.rpartition("/")[2]))
            egg = parse_qs(parts.fragment).get("egg", [file[1] if file else ""])[0]
            url = with_variables(as_url(location, folder))
            text = " ; ".join([f"{named[1] if named else egg} @ {url}", *rest])
    if requirement := parse_requirement(text):
        return requirement
    raise BadInput(
        f"{place}: {shown(address)} is not a requirement.",
        "Write it like `flax==0.10.2` or `name @ git+https://host/repository@COMMIT`. "
        "From another tool's file, export requirements first.",
    )


def _pin(requirement: Requirement, hashes: frozenset[str], place: str) -> Pin | None:
    name, url = canonicalize_name(requirement.name), requirement.url
    if url and url.startswith("git+"):
        return Pin(name, None, git=parse_git_source(url, place))
    if url:
        parts = urlsplit(url)
        file = _FILE.fullmatch(unquote(parts.path.rpartition("/")[2]))
        if not file or not (version := normal_version(file[2])):
            raise BadInput(
                f"{place}: {shown(url)} names neither a wheel nor a source distribution.",
                "Pin a release, or a commit: `name @ git+https://host/repository@COMMIT`.",
            )
        hashes |= set(parse_qs(parts.fragment).get("sha256", ()))
        return Pin(name, version, hashes=hashes, links=(Link(file[0], url.partition("#")[0]),))
    exact = [each.version for each in requirement.specifier if each.operator in ("==", "===")]
    version = normal_version(exact[0]) if exact else None
    return Pin(name, version, hashes=hashes) if version else None


def _as_version(pin: Pin) -> Version | None:
    return Version(pin.version) if pin.version else None
