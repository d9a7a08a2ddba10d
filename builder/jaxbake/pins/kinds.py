"""Which kind of file a project's is: by its name, else by its content."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from jaxbake.errors import BadInput

Kind = Literal["uv", "poetry", "pixi", "environment", "conda-list", "package", "requirements"]

_BY_NAME: dict[str, Kind] = {
    "uv.lock": "uv",
    "poetry.lock": "poetry",
    "pixi.lock": "pixi",
    "pyproject.toml": "package",
}
_BY_SUFFIX: dict[str, Kind] = {".py": "package", ".cfg": "package"}
_BY_CONTENT: dict[Kind, str] = {
    "pixi": r"\nenvironments:[ \t]*+\n",
    "environment": r"\n {0,8}dependencies ?:",
    "conda-list": r"\n(@EXPLICIT|# \$ conda create --name)",
    "poetry": r"\npython-versions ?=",
    "package": r"\n\[(project\]|dependency-groups\]|tool\.poetry[].])",
    "uv": r"\n(\[\[package\]\]|version = )",
}
# Pattern of a file's name -> what it is, and how to get a file that is read.
_OTHERS = {
    r"pdm\.lock": ("PDM's lock", "pdm export -o requirements.txt"),
    r"Pipfile(\.lock)?": ("a file of Pipenv", "pipenv requirements > requirements.txt"),
    r"pylock(\..+)?\.toml": ("a PEP 751 lock", "pip freeze > requirements.txt"),
    r"(.*[.-])?conda-lock\.ya?ml": ("conda-lock's lock", "conda-lock render --kind env"),
    r"pixi\.toml": ("pixi's manifest", "pixi lock"),
}


def kind_of(path: Path, text: str) -> Kind:
    if kind := _BY_NAME.get(path.name) or _BY_SUFFIX.get(path.suffix.lower()):
        return kind
    refuse_other_kind(path)
    if kind := kind_by_content(text):
        return kind
    if path.suffix.lower() in (".yml", ".yaml"):
        return "environment"
    if path.suffix.lower() == ".toml":
        return "package"
    return "requirements"


def kind_by_content(text: str, among: Iterable[Kind] = tuple(_BY_CONTENT)) -> Kind | None:
    lines = f"\n{text}\n"  # a search for a line break is far faster than one for `^`
    return next((kind for kind in among if re.search(_BY_CONTENT[kind], lines)), None)


def refuse_other_kind(path: Path) -> None:
    for pattern, (what, command) in _OTHERS.items():
        if re.fullmatch(pattern, path.name):
            raise BadInput(
                f"`project`: {path} is {what}, which jaxbake does not read.",
                f"Run `{command}` there, and name the file that it writes.",
            )
