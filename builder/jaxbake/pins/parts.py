"""The extras and groups that an entry chooses of its project."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from jaxbake.errors import BadInput
from jaxbake.matrix.wording import suggestion


@dataclass(frozen=True)
class Parts:
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()

    def check(
        self, path: Path, extras: Iterable[str], groups: Iterable[str], group: str = "group"
    ) -> None:
        """Refuse what the file does not offer. `group` is its word for one."""
        offered = {
            "extras": sorted(set(map(canonicalize_name, extras))),
            "groups": sorted(set(map(canonicalize_name, groups))),
        }
        words = {"extras": "extra", "groups": group}
        for key, other in (("extras", "groups"), ("groups", "extras")):
            for name in getattr(self, key):
                if name in offered[key]:
                    continue
                way_out = f"It has no {words[key]}s: leave `{key}` out."
                way_out = suggestion(name, offered[key]) if offered[key] else way_out
                if name in offered[other]:
                    way_out = f"It has the {words[other]} {name!r}: name it in `{other}`. {way_out}"
                raise BadInput(f"`{key}`: {path} has no {words[key]} {name!r}.", way_out)
