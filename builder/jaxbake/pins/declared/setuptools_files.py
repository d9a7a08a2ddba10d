"""What setup.cfg and setup.py state, without running either."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from jaxbake.formats import parse_ini
from jaxbake.pins.damage import damage_in
from jaxbake.pins.declared.package import DeclaredPackage, Unknown, add_section
from jaxbake.pins.requirements import FileSet, Line
from jaxbake.sources.setup_script import Computed, setup_arguments

_MEND = "Mend it, or name a file that lists the project's requirements."
_REQUIREMENTS_FILE = re.compile(r"[\w./-]{1,200}\.(txt|in|pip)")
_FOLDER = re.compile(r"[\w-][\w./-]{0,200}")
_MOST_TEXTS = 50

_script_arguments = lru_cache(maxsize=8)(setup_arguments)


def read_setup_file(path: Path, files: FileSet) -> DeclaredPackage:
    text, is_script = files.text(path), path.suffix.lower() == ".py"
    with damage_in(path, "setup.py" if is_script else "setup.cfg", _MEND):
        return _package(path, _script_arguments(text) if is_script else _settings(text), files)


def _settings(text: str) -> dict[Any, Any]:
    """In the shape of setup.py's arguments."""
    settings, found = parse_ini(text), dict[Any, Any]()
    for section in filter(settings.has_section, ("metadata", "options")):
        found |= {key.replace("-", "_"): value for key, value in settings.items(section)}
    if "install_requires" in found:
        found["install_requires"] = _listed(found["install_requires"])
    if settings.has_section("options.extras_require"):
        extras = dict(settings.items("options.extras_require"))
        for _ in range(3):  # `%(name)s` stands for another of them
            extras = {name: _filled(value, extras) for name, value in extras.items()}
        found["extras_require"] = {name: _listed(value) for name, value in extras.items()}
    return found


def _filled(value: str, others: dict[str, str]) -> str:
    parts, size = [], 0
    for place, part in enumerate(re.split(r"%\(([\w.-]+)\)s", value)):
        parts.append(others[part.lower()] if place % 2 else part)
        if (size := size + len(parts[-1])) > 100_000:
            raise ValueError("an extra has over 100,000 characters")
    return "".join(parts)


def _listed(value: str) -> list[str]:
    if value.strip().startswith("file:"):
        return [f"-r {name.strip()}" for name in value.strip()[5:].split(",") if name.strip()]
    # On one line a semicolon parts requirements, though people write markers there too.
    return [value] if "\n" in value or re.search("[\"']", value) else value.split(";")


def _package(path: Path, arguments: dict[Any, Any], files: FileSet) -> DeclaredPackage:
    package = DeclaredPackage(path)
    name, python = arguments.get("name"), arguments.get("python_requires")
    package.name = canonicalize_name(name) if isinstance(name, str) else ""
    package.python = python if isinstance(python, str) else ""
    if "install_requires" in arguments or Computed() in arguments:
        value = arguments.get("install_requires", Computed())
        package.requirements = list(_lines(package, files, value, "install_requires"))
    extras = arguments.get("extras_require")
    for key, value in extras.items() if isinstance(extras, dict) else ():
        if not isinstance(key, str):
            continue
        extra, _, marker = key.partition(":")  # the old way to give a marker
        section = partial(_lines, package, files, value, f"the extra {key!r}", marker)
        if extra:
            add_section(package.extras, extra, section)
        else:
            package.requirements = [*(package.requirements or ()), *section()]
    return package


def _lines(
    package: DeclaredPackage, files: FileSet, value: Any, place: str, marker: str = ""
) -> Iterator[Line | Unknown]:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, str):
            yield from package.lines([item], place, marker)
        elif isinstance(item, Computed) and (names := _files_in(item, package.path.parent, files)):
            yield from package.included(names, place)
        elif item is not None:
            yield Unknown(f"{package.path}, {place}")


def _files_in(value: Computed, folder: Path, files: FileSet) -> list[str]:
    """The requirements files that the computation names, by far its commonest kind."""
    texts = value.texts[:_MOST_TEXTS]
    inner = ["", *(f"{text}/" for text in texts if _FOLDER.fullmatch(text))]
    found = []
    for name in filter(_REQUIREMENTS_FILE.fullmatch, texts):
        paths = (f"{each}{name.lstrip('/')}" for each in reversed(inner))
        found += [path for path in paths if files.has(folder / path)][:1]
    return [path for path in found if not re.search("readme|version|license", path, re.I)]
