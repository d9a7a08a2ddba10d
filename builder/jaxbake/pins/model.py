"""A project's file, whatever its format."""

from collections.abc import Callable
from dataclasses import dataclass

from jaxbake.sources.git import GitSource
from jaxbake.sources.listing import Link


@dataclass(frozen=True)
class Pin:
    name: str
    version: str | None  # None for a git pin whose file does not tell
    installs: bool = True  # else it holds only if something else brings the package
    hashes: frozenset[str] = frozenset()
    links: tuple[Link, ...] = ()  # where the project itself gets its files
    git: GitSource | None = None
    needs: tuple[str, ...] = ()


@dataclass(frozen=True)
class ProjectPins:
    """What the project installs on one Python, on Linux on x86_64."""

    pins: tuple[Pin, ...]
    unpinned: tuple[str, ...] = ()  # requirements
    overrides: tuple[str, ...] = ()
    from_folders: tuple[str, ...] = ()  # left out, though they may be no part of the project
    is_complete: bool = False  # else a pin may need a package that the file does not name
    implied: tuple[tuple[str, str], ...] = ()  # a JAX or torch that only its companions pin

    def version(self, name: str) -> str | None:
        return next((pin.version for pin in self.pins if pin.name == name and pin.installs), None)

    def release(self, axis: str) -> str | None:
        """Of `jax` or `torch`, without its build."""
        return (self.version(axis) or dict(self.implied).get(axis, "")).partition("+")[0] or None


@dataclass(frozen=True)
class PinsFile:
    on: Callable[[str], ProjectPins]  # takes a Python version
    requires_python: str = ""
