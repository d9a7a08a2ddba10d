"""The environments in a pixi.lock, of versions 4 to 7.

rattler's own reader takes only a path to plain UTF-8, and refuses a lock that was cut short.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from jaxbake.pins.conda.names import CondaSpec, spec_of_file
from jaxbake.pins.damage import strings, yaml_of

VERSIONS = range(4, 8)
_KINDS = ("conda", "pypi", "conda_source")


@dataclass(frozen=True)
class PixiPackage:
    location: str
    is_wheel: bool
    record: Mapping[str, Any]  # empty where the file lacks it

    @property
    def spec(self) -> CondaSpec | None:
        """None for a wheel, and for a conda package that pixi builds from source."""
        return None if self.is_wheel else spec_of_file(unquote(self.location))

    @property
    def depends(self) -> list[str]:
        listed = strings(self.record.get("depends") or [], "depends")
        return [re.split(r"[^\w.+-]", each, maxsplit=1)[0] for each in listed]

    @property
    def on_index(self) -> str:
        """The name under which a conda package is a wheel too. Empty if the lock knows none."""
        purls = strings(self.record.get("purls") or [], "purls")
        found = re.match(r"pkg:pypi/([\w.-]+)", purls[0]) if len(purls) == 1 else None
        return found[1] if found else ""


class PixiLock:
    """Its methods raise what `damage_in` turns into a message."""

    def __init__(self, text: str) -> None:
        self._document = yaml_of(text)
        if not isinstance(self._document, dict):
            raise KeyError("version")
        self.version = int(self._document["version"])

    @property
    def environments(self) -> list[str]:
        return list(self._document["environments"].keys())

    def packages(self, environment: str, subdir: str) -> list[PixiPackage]:
        """Empty if the environment is not locked for that platform."""
        listed = self._document["environments"][environment].get("packages") or {}
        platforms = (self._document.get("platforms") or ()) if listed else ()
        named = [each for each in platforms if each.get("subdir", each["name"]) == subdir]
        named.sort(key=lambda each: "__cuda" not in str(each.get("virtual-packages")))
        name = next((each["name"] for each in named if each["name"] in listed), subdir)
        return [
            PixiPackage(_location(each), "pypi" in each, self._records.get(_location(each), {}))
            for each in listed.get(name) or ()
        ]

    @cached_property
    def _records(self) -> dict[str, Mapping[str, Any]]:
        return {_location(each): each for each in self._document.get("packages") or ()}


def _location(entry: Mapping[str, Any]) -> str:
    for key in (*_KINDS, "url", "path"):
        if isinstance(location := entry.get(key), str):
            return location
    raise ValueError("a package is neither `conda` nor `pypi`")
