"""The settings of pip, uv, conda and Docker, and .netrc, each read as its own program reads it."""

import io
import netrc
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from jaxbake.errors import BadInput
from jaxbake.formats import parse_ini, parse_json, parse_toml, parse_yaml
from jaxbake.limits import SETTINGS, read_limited
from jaxbake.places import home
from jaxbake.text import as_text

_VARIABLE = re.compile(r"\$\w+|\$\{\w+\}")  # `expandvars` is quadratic on a whole file
_UV_SHAPES = {
    "index-url": str,
    "index": list[dict[str, Any]],
    **dict.fromkeys(("extra-index-url", "find-links", "allow-insecure-host"), list[str]),
}
_CONDA_SHAPES = {
    "channel_alias": str,
    "channels": list[Any],
    **dict.fromkeys(("custom_channels", "proxy_servers"), dict[Any, str | None]),
    **dict.fromkeys(("mirrored_channels", "custom_multichannels"), dict[Any, list[str] | None]),
}


def pip_options() -> dict[str, str]:
    """Options from pip's files under their dashed names. A later file or section wins."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return {}
    paths = [*(folder / "pip/pip.conf" for folder in _system_folders()), Path("/etc/pip.conf")]
    if not (chosen and Path(chosen).is_file()):
        paths += [
            home() / ".pip/pip.conf",
            home() / "Library/Application Support/pip/pip.conf",
            _user_folder() / "pip/pip.conf",
        ]
    paths += [Path(sys.prefix) / "pip.conf", *([Path(chosen)] if chosen else [])]
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path, text in _texts(paths):
        try:
            parser = parse_ini(text)
        except ValueError as error:
            raise _unreadable(path, error) from error
        for name in filter(parser.has_section, sections):
            sections[name] |= {
                key.replace("_", "-"): value.strip("\"'") for key, value in parser.items(name)
            }
    return sections["global"] | sections["install"]


def pip_value(options: dict[str, str], name: str) -> str:
    """A PIP_* variable beats the files."""
    return os.environ.get("PIP_" + name.upper().replace("-", "_"), options.get(name, ""))


def uv_tables() -> list[tuple[Path, dict[str, Any]]]:
    """The tables in uv's files, each with its folder, the strongest first."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        tables = list(_uv_tables([Path(chosen)]))
    elif is_true(os.environ.get("UV_NO_CONFIG")):
        return []
    else:
        folders = [Path.cwd(), *Path.cwd().parents]
        nearby = [folder / name for folder in folders for name in ("uv.toml", "pyproject.toml")]
        project = next(_uv_tables(nearby), None)
        shared = [_user_folder(), *_system_folders(), Path("/etc")]
        tables = [project] if project else []
        tables += _uv_tables([folder / "uv/uv.toml" for folder in shared])
    return tables


def conda_options() -> dict[str, Any]:
    paths = [Path("/etc/conda/.condarc"), Path("/etc/conda/condarc")]
    paths += [Path(root) / ".condarc" for root in _set("CONDA_ROOT", "MAMBA_ROOT_PREFIX")]
    paths += [_user_folder() / "conda/.condarc", _user_folder() / "conda/condarc"]
    paths += [home() / ".conda/.condarc", home() / ".conda/condarc", home() / ".condarc"]
    paths += [home() / ".mambarc", *(Path(root) / ".condarc" for root in _set("CONDA_PREFIX"))]
    paths += map(Path, _set("CONDARC", "MAMBARC"))
    options: dict[str, Any] = {}
    for path, text in _texts(paths):
        try:
            table = parse_yaml(_VARIABLE.sub(lambda it: os.path.expandvars(it[0]), text)) or {}
        except ValueError as error:
            raise _unreadable(path, error) from error
        options |= _checked(table, _CONDA_SHAPES, path)
    return options


def subtable(options: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := options.get(key), dict) else {}


def docker_folder() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or home() / ".docker")


def docker_config() -> dict[str, Any]:
    """Docker's config.json. A damaged one counts as empty, as it does for the `docker` command."""
    try:
        return dict(parse_json(read_limited(docker_folder() / "config.json", SETTINGS)))
    except (OSError, ValueError, TypeError):
        return {}


def netrc_file() -> netrc.netrc:
    """A damaged one counts as empty, as it does for pip."""
    logins = netrc.netrc(os.devnull)
    for path, text in _texts([Path(os.environ.get("NETRC") or home() / ".netrc")]):
        try:
            # The library's public way opens the file itself, with no limit and in one encoding.
            logins._parse(path, io.StringIO(text), False)  # type: ignore[attr-defined]
        except netrc.NetrcParseError:
            logins.hosts.clear()
    return logins


def is_true(value: object) -> bool:
    return str(value).lower() in ("1", "true", "yes", "on")


def _uv_tables(paths: list[Path]) -> Iterator[tuple[Path, dict[str, Any]]]:
    for path, text in _texts(paths):
        is_project = path.name == "pyproject.toml"
        try:
            table = parse_toml(text)
        except ValueError as error:
            if is_project:  # uv passes over these too: the file may be a stranger's
                continue
            raise _unreadable(path, error) from error
        if not is_project:
            yield path.parent, _checked(table, _UV_SHAPES, path)
        elif "uv" in subtable(table, "tool"):
            yield path.parent, _checked(table["tool"]["uv"], _UV_SHAPES, path)


def _checked(table: Any, shapes: dict[str, Any], path: Path) -> dict[str, Any]:
    """The table, with uv's `[pip]` laid over it. The keys that jaxbake uses have their shapes."""
    if not isinstance(table, dict):
        raise _unreadable(path, "it holds no keys with values")
    table |= subtable(table, "pip")
    for key in shapes.keys() & table.keys():
        try:
            if table[key]:
                TypeAdapter(shapes[key]).validate_python(table[key])
        except ValidationError:
            raise BadInput(
                f"`{key}` in {path} has the wrong kind of value.", "Mend or remove that setting."
            ) from None
    return table


def _texts(paths: list[Path]) -> Iterator[tuple[Path, str]]:
    for path in paths:
        try:
            text = as_text(read_limited(path, SETTINGS))
        except OSError:
            continue
        yield path, text


def _unreadable(path: Path, cause: object) -> BadInput:
    return BadInput(
        f"The settings in {path} cannot be parsed: {cause}.", "Mend or remove that file."
    )


def _set(*variables: str) -> list[str]:
    return [value for name in variables if (value := os.environ.get(name))]


def _user_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or home() / ".config")


def _system_folders() -> list[Path]:
    return [Path(path) for path in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
