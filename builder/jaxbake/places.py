"""Where jaxbake keeps things."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def shipped_dir() -> Path:
    """The folder with the default matrix, the templates and the scripts that run in images."""
    in_wheel = _PACKAGE / "shipped"
    return in_wheel if in_wheel.is_dir() else _PACKAGE.parents[1]


def is_installed(path: Path) -> bool:
    """Whether the path belongs to the installed package, which jaxbake never writes to."""
    return path.resolve().is_relative_to(_PACKAGE)


def cache_dir() -> Path:
    """Downloads and metadata: safe to delete."""
    return _user_dir("JAXBAKE_CACHE", "XDG_CACHE_HOME", ".cache")


def state_dir() -> Path:
    """Reports and build records: a GPU run cannot be downloaded again."""
    return _user_dir("JAXBAKE_STATE", "XDG_STATE_HOME", ".local/state")


def _user_dir(override: str, xdg: str, under_home: str) -> Path:
    if chosen := os.environ.get(override):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get(xdg) or Path.home() / under_home) / "jaxbake"
