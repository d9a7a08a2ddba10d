"""Whether `source` is a package, and what building it takes. Nothing of it is run here."""

import re
from dataclasses import dataclass
from typing import Any

from jaxbake.assemble.application.source import SourceTree
from jaxbake.assemble.application.version import version_variables
from jaxbake.errors import BadInput
from jaxbake.formats import parse_toml
from jaxbake.limits import PROJECT, read_limited
from jaxbake.text import as_text

_LEGACY = "setuptools.build_meta:__legacy__"
_SETUP_SCRIPT = re.compile(r"setuptools|distutils|skbuild|import .*\bsetup\b")
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx", ".rs")
_BUILD_SCRIPTS = ("setup.py", "build.py", "hatch_build.py", "pdm_build.py", "Cargo.toml")
_FETCHING_BUILDS = re.compile(r"cmake|scikit[-_]build|meson", re.IGNORECASE)
_COMPILING_TOOLS = re.compile(r"cython|cffi|mypy|pybind11|nanobind", re.IGNORECASE)


@dataclass(frozen=True)
class SourcePackage:
    backend: str
    backend_path: tuple[str, ...]
    requires: tuple[str, ...]
    os_packages: tuple[str, ...]  # for the build alone
    variables: dict[str, str]
    is_declared: bool  # else it may be a project that only lists its dependencies


def find_package(tree: SourceTree) -> SourcePackage | None:
    texts = {name: _text(tree, name) for name in ("pyproject.toml", "setup.py", "setup.cfg")}
    try:
        document = parse_toml(texts["pyproject.toml"])
    except ValueError as error:
        raise _damaged(tree, str(error)) from None
    system, tools = _table(document, "build-system"), _table(document, "tool")
    uv, poetry = _table(tools, "uv"), _table(tools, "poetry")
    if uv.get("package") is False or poetry.get("package-mode") is False:
        return None
    is_named = "project" in document or re.search(r"(?m)^name\s*[=:]", texts["setup.cfg"])
    is_declared = bool(_SETUP_SCRIPT.search(texts["setup.py"]) or uv.get("package"))
    if not (is_declared or is_named or system):
        return None
    requires = _texts(tree, system, "requires", ["setuptools"])
    backend = system.get("build-backend", _LEGACY)
    if not isinstance(backend, str):
        raise _damaged(tree, "`build-backend` is not a text")
    return SourcePackage(
        backend=backend,
        backend_path=_texts(tree, system, "backend-path", []),
        requires=requires,
        os_packages=_os_packages(tree, " ".join(requires), texts["pyproject.toml"]),
        variables=version_variables(tree.root, "\n".join(texts.values())),
        is_declared=is_declared or bool(system and (is_named or "build-backend" in system)),
    )


def _os_packages(tree: SourceTree, requires: str, pyproject: str) -> tuple[str, ...]:
    """A pure package may well have C among its examples."""
    has_script = any(name in tree.files for name in _BUILD_SCRIPTS) or "ext-modules" in pyproject
    has_code = any(name.endswith(_COMPILED) for name in tree.files)
    if _FETCHING_BUILDS.search(requires):
        return ("build-essential", "ca-certificates", "git", "pkg-config")
    if (has_script and has_code) or _COMPILING_TOOLS.search(requires):
        return ("build-essential",)
    return ()


def _text(tree: SourceTree, name: str) -> str:
    return as_text(read_limited(file, PROJECT)) if (file := tree.read(name)) else ""


def _table(table: dict[str, Any], key: str) -> dict[str, Any]:
    return found if isinstance(found := table.get(key), dict) else {}


def _texts(tree: SourceTree, table: dict[str, Any], key: str, usual: list[str]) -> tuple[str, ...]:
    found = table.get(key, usual)
    if not (isinstance(found, list) and all(isinstance(item, str) for item in found)):
        raise _damaged(tree, f"`{key}` is not a list of texts")
    return tuple(found)


def _damaged(tree: SourceTree, why: str) -> BadInput:
    return BadInput(
        f"{tree.root / 'pyproject.toml'} cannot be read: {why}",
        "Mend it. To copy the folder without installing it, name that file in .dockerignore.",
    )
