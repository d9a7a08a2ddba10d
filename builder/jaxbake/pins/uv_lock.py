"""Reading a uv.lock: the part of its graph that `uv sync --no-dev` installs on the image."""

from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxbake.errors import BadInput
from jaxbake.formats import parse_toml
from jaxbake.net.addresses import as_url
from jaxbake.pins.model import Pin, PinsFile, ProjectPins
from jaxbake.pins.requirements import applies
from jaxbake.platforms import Platform
from jaxbake.redaction import redact
from jaxbake.sources.git import parse_git_source
from jaxbake.sources.listing import Link, is_for

Package = Mapping[str, Any]
_Links = dict[int, tuple[Link, ...]]  # by the identity of a package, and shared by all Pythons

_OWN = ("editable", "virtual", "directory")
_NEVER = "sys_platform == 'never'"
_DAMAGE = (KeyError, TypeError, AttributeError, ValueError, RecursionError)
_MOST_RELEASES = 100  # of one package: each dependency on it is held against them all


@lru_cache(maxsize=8)
def read_uv_lock(path: Path, text: str) -> PinsFile:
    try:
        document = parse_toml(text)
        if "package" not in document or not isinstance(document.get("version"), int):
            raise ValueError("it has no `version` and `[[package]]`")
        if document["version"] != 1:
            raise ValueError(f"it has version {document['version']}, and jaxbake reads 1")
        python = str(SpecifierSet(document.get("requires-python", "")))
    except _DAMAGE as error:
        raise _damaged(path, error) from None

    links: _Links = {}

    @cache
    def on(python: str, platform: Platform) -> ProjectPins:
        try:
            return _Graph(path, document, python, platform, links).pinned()
        except _DAMAGE as error:
            raise _damaged(path, error) from None

    return PinsFile(on, python)


def _damaged(path: Path, error: Exception) -> BadInput:
    cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
    cause = redact(cause).partition("\n")[0][:200]
    return BadInput(
        f"`project`: {path} cannot be read as a uv.lock: {cause}.",
        "Name a uv.lock, or a requirements file with pins: most tools can export one.",
    )


class _Graph:
    def __init__(
        self, path: Path, document: Package, python: str, platform: Platform, links: _Links
    ) -> None:
        self._path, self._python, self._platform, self._links = path, python, platform, links
        self._manifest = document.get("manifest", {})
        self._supported = document.get("supported-markers", [])
        self._by_name: dict[str, list[Package]] = {}
        for package in document["package"]:
            self._by_name.setdefault(canonicalize_name(package["name"]), []).append(package)
        if any(len(same) > _MOST_RELEASES for same in self._by_name.values()):
            raise ValueError(f"it has over {_MOST_RELEASES} releases of one package")

    def pinned(self) -> ProjectPins:
        if self._supported and not any(map(self._holds, self._supported)):
            return ProjectPins(())
        reached = self._reached()
        own = {name for name, (package, _) in reached.items() if _is_own(package)}
        pins = [self._pin(*reached[name]) for name in sorted(reached) if name not in own]
        for name in sorted(self._by_name.keys() - reached.keys()):  # of extras and groups
            fitting = [
                package for package in self._by_name[name] if self._is_for_the_image(package)
            ]
            if len(fitting) == 1 and "registry" in fitting[0]["source"]:
                pins.append(self._pin(fitting[0], set(), installs=False))
        return ProjectPins(tuple(pins), overrides=tuple(self._overrides()), is_complete=True)

    def _reached(self) -> dict[str, tuple[Package, set[str]]]:
        """Name -> the package and the names that it needs."""
        reached: dict[str, tuple[Package, set[str]]] = {}
        seen: set[tuple[str, str | None]] = set()
        edges = self._roots()
        for edge in edges:
            name, package = canonicalize_name(edge["name"]), self._package(edge)
            needs = reached.setdefault(name, (package, set()))[1]
            for extra in (None, *edge.get("extra", ()), *edge.get("extras", ())):
                if (name, extra) not in seen:
                    seen.add((name, extra))
                    optional = package.get("optional-dependencies", {})
                    listed = optional.get(extra, ()) if extra else package.get("dependencies", ())
                    found = [each for each in listed if self._holds(each.get("marker"))]
                    needs |= {canonicalize_name(each["name"]) for each in found}
                    edges += found
        return reached

    def _roots(self) -> list[Package]:
        packages = [package for same in self._by_name.values() for package in same]
        members = self._manifest.get("members") or [
            package["name"] for package in packages if "." in package["source"].values()
        ]
        roots: list[Package] = [{"name": name} for name in members]
        roots += [r for r in self._manifest.get("requirements", ()) if self._holds(r.get("marker"))]
        if not roots:
            raise ValueError("it names no project whose dependencies could be followed")
        return roots

    def _package(self, edge: Package) -> Package:
        fitting = [
            package
            for package in self._by_name[canonicalize_name(edge["name"])]
            if all(edge[key] == package.get(key) for key in ("version", "source") if key in edge)
        ]
        if not fitting:
            raise KeyError(f"{edge['name']} {edge.get('version', '')}")
        return next(filter(self._is_for_the_image, fitting), fitting[0])

    def _is_for_the_image(self, package: Package) -> bool:
        return any(map(self._holds, package.get("resolution-markers") or [None]))

    def _holds(self, marker: str | None) -> bool:
        return not marker or _marker_holds(marker, self._python, self._platform)

    def _pin(self, package: Package, needs: set[str], installs: bool = True) -> Pin:
        name, source = canonicalize_name(package["name"]), package["source"]
        files = [*package.get("wheels", ()), *filter(None, [package.get("sdist")])]
        if id(package) not in self._links:
            self._links[id(package)] = tuple(filter(None, (self._link(f, source) for f in files)))
        links = self._links[id(package)]
        hashes = [link.sha256 or "" for link in links]
        return Pin(
            name,
            str(Version(package["version"])),
            installs,
            frozenset(hashes if all(hashes) else ()),
            tuple(link for link in links if is_for(self._platform, link.file)),
            parse_git_source(source["git"], str(self._path)) if "git" in source else None,
            tuple(sorted(needs)),
        )

    def _link(self, file: Package, source: Package) -> Link | None:
        if "path" in file and "registry" in source:  # a folder of wheels
            location = f"{source['registry']}/{file['path']}"
        else:
            location = file.get("url") or source.get("url") or source.get("path", "")
        if not location:
            return None
        url = as_url(location, self._path.parent)
        kind, _, digest = file.get("hash", "").partition(":")
        name = unquote(urlsplit(url).path.rpartition("/")[2])
        return Link(name, url, digest if kind == "sha256" else None, file.get("size"))

    def _overrides(self) -> Iterator[str]:
        overrides = self._manifest.get("overrides", ())
        held = {each["name"] for each in overrides if self._holds(each.get("marker"))}
        for override in overrides:
            extras = ",".join(override.get("extras", ()))
            text = str(Requirement(f"{override['name']}[{extras}]{override.get('specifier', '')}"))
            if self._holds(override.get("marker")):
                yield text
            elif override["name"] not in held:
                yield f"{override['name']}; {_NEVER}"
        yield from (f"{name}; {_NEVER}" for name in self._manifest.get("excludes", ()))


@cache
def _marker_holds(marker: str, python: str, platform: Platform) -> bool:
    return applies(Requirement(f"package; {marker}"), python, platform)


def _is_own(package: Package) -> bool:
    return any(kind in package["source"] for kind in _OWN)
