"""The version and requirements in a source archive, read without running any of it."""

import re
import tarfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.parser import HeaderParser
from typing import IO, Any, NotRequired, TypedDict

from jaxbake.formats import parse_ini, parse_toml
from jaxbake.limits import METADATA, SETUP_FILE, read_limited
from jaxbake.sources.setup_script import Computed, setup_arguments
from jaxbake.text import as_text

_READ = re.compile(
    r"PKG-INFO|pyproject\.toml|setup\.(py|cfg)|((src|lib)/)?[^/]+\.egg-info/requires\.txt"
)
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx")
_WITHOUT_PYPROJECT = ["setuptools", "wheel"]


class SourceMetadata(TypedDict):
    name: NotRequired[str | None]
    version: str | None  # None where only running the source would tell
    requires: list[str]
    build_requires: list[str]
    compiles: bool


def read_source_metadata(file: IO[bytes], subdirectory: str = "") -> SourceMetadata:
    """Read a tar or zip with one top folder. Raises what `tarfile` and `zipfile` raise."""
    texts, compiles = {}, False
    prefix = f"{subdirectory}/" if subdirectory else ""
    for path, size, opened in _members(file):
        inner = path.removeprefix("./").partition("/")[2]
        if inner.startswith(prefix):
            name = inner.removeprefix(prefix)
            compiles = compiles or name.endswith(_COMPILED)
            if _READ.fullmatch(name) and (name != "setup.py" or size <= SETUP_FILE):
                key = "requires.txt" if name.endswith("requires.txt") else name
                texts[key] = as_text(read_limited(opened(), METADATA, name))
    pyproject = _toml(texts.get("pyproject.toml", ""))
    project, setup = pyproject.get("project", {}), _setup_arguments(texts)
    recorded = HeaderParser().parsestr(texts.get("PKG-INFO", ""))
    tables = [recorded, project, setup, pyproject.get("tool", {}).get("poetry", {})]

    def stated(key: str) -> str | None:
        return next((each.get(key) for each in tables if isinstance(each.get(key), str)), None)

    requires = (
        recorded.get_all("Requires-Dist")
        or list(_sectioned(texts.get("requires.txt", "")))
        or list(_declared(project))
        or _lines(setup.get("install_requires"))
    )
    tools = pyproject.get("build-system", {}).get("requires", _WITHOUT_PYPROJECT)
    return SourceMetadata(
        name=stated("name"),
        version=stated("version"),
        requires=[" ".join(line.split()) for line in requires],
        build_requires=[*_lines(tools), *_lines(setup.get("setup_requires"))],
        compiles=compiles,
    )


def as_metadata(name: str, version: str, requires: list[str]) -> str:
    """The METADATA file that a wheel built from this source would show a resolver."""
    extras = {extra for line in requires for extra in re.findall(r"extra *== *.([\w.-]+)", line)}
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Provides-Extra: {extra}" for extra in sorted(extras)]
    return "\n".join([*lines, *(f"Requires-Dist: {line}" for line in requires), ""])


def _members(file: IO[bytes]) -> Iterator[tuple[str, int, Any]]:
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    if is_zip:
        with zipfile.ZipFile(file) as zipped:
            for info in zipped.infolist():
                yield info.filename, info.file_size, lambda info=info: zipped.open(info)
        return
    with tarfile.open(fileobj=file) as archive:
        for member in archive:
            if member.isfile():
                yield member.name, member.size, lambda member=member: archive.extractfile(member)


def _toml(text: str) -> dict[str, Any]:
    try:
        return parse_toml(text)
    except ValueError:
        return {}  # the build backend reports the error


def _setup_arguments(texts: Mapping[str, str]) -> dict[str, Any]:
    """The arguments in setup.cfg, and those in setup.py that are literals or name one."""
    found: dict[str, Any] = {}
    with suppress(ValueError):
        settings = parse_ini(texts.get("setup.cfg", ""))
        for section in filter(settings.has_section, ("metadata", "options")):
            found |= {k: v for k, v in settings.items(section) if not re.match("attr:|file:", v)}
    with suppress(ValueError):
        stated = setup_arguments(texts.get("setup.py", ""))
        found |= {key: value for key, value in stated.items() if not isinstance(value, Computed)}
    return found


def _lines(value: object) -> list[str]:
    items = value.splitlines() if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        return []
    items = [item for item in items if not isinstance(item, Computed)]
    return [line for item in items if (line := str(item).partition(" #")[0].strip())]


def _sectioned(text: str) -> Iterator[str]:
    """setuptools heads conditional requirements with `[extra:marker]`."""
    extra = marker = ""
    for line in _lines(text):
        if line.startswith("["):
            extra, _, marker = line[1:-1].partition(":")
        else:
            yield _conditional(line, marker, extra)


def _declared(project: Mapping[str, Any]) -> Iterator[str]:
    yield from _lines(project.get("dependencies"))
    for extra, lines in project.get("optional-dependencies", {}).items():
        for line in _lines(lines):
            requirement, _, marker = line.partition(";")
            yield _conditional(requirement, marker, extra)


def _conditional(requirement: str, marker: str, extra: str) -> str:
    conditions = filter(None, [marker and f"({marker})", extra and f'extra == "{extra}"'])
    return "; ".join(filter(None, [requirement, " and ".join(conditions)]))
