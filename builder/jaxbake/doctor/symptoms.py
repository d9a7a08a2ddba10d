"""Finds the error lines of symptoms.toml in a text."""

import re
import tomllib
from collections import deque
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from jaxbake.doctor.model import Copy, Package, Symptom

_MOST_MATCHES = 40  # of one row; the last count
_LONGEST_QUOTE = 160
_COMPONENTS = {"cuda": "cudart", "ptxas": "nvcc"}
_ROW_ONLY = ("pattern", "component")


@dataclass(frozen=True)
class Sighting:
    at: int
    symptom: Symptom
    named: tuple[Package, ...]
    capability: str | None


@cache
def symptom_rows() -> list[dict[str, Any]]:
    text = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
    rows: list[dict[str, Any]] = tomllib.loads(text)["symptom"]
    return rows


def find_symptoms(text: str) -> list[Sighting]:
    """Each distinct line once, at its last place."""
    sightings: list[Sighting] = []
    for row in symptom_rows():
        for pattern in row["pattern"]:
            # Most lines are absent, and compiling a pattern takes longer than looking for a word.
            if re.split(r"[^\w-]", pattern)[0] not in text:
                continue
            matches = deque(re.finditer(pattern.replace(" ", r"\s{1,9}"), text), _MOST_MATCHES)
            distinct = {match.groups(): match for match in matches}
            sightings += [_sighting(row, match) for match in distinct.values()]
    return sorted(sightings, key=lambda sighting: sighting.at)


def _sighting(row: dict[str, Any], match: re.Match[str]) -> Sighting:
    said = {key: value.rstrip(".") for key, value in match.groupdict().items() if value}
    named: list[tuple[str, str]] = [(n, said[n]) for n in ("jax", "jaxlib") if n in said]
    named += [(said[key], said[f"{key}_version"]) for key in ("package", "other") if key in said]
    fields: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in row.items() if k not in _ROW_ONLY
    }
    quote = " ".join(match[0].split())[:_LONGEST_QUOTE]
    return Sighting(
        match.start(),
        Symptom(
            **fields, quote=quote, copy=_copy(said.get("component", row.get("component")), said)
        ),
        tuple(Package(name.lower().replace("_", "-"), version) for name, version in named),
        said.get("capability"),
    )


def _copy(name: str | None, said: dict[str, str]) -> Copy | None:
    if not name or "loaded" not in said:
        return None
    component = _COMPONENTS.get(name.lower(), name.lower())
    loaded, needed = (_version(component, said.get(key, "")) for key in ("loaded", "needed"))
    return Copy(component, loaded, needed=needed or None) if loaded else None


def _version(component: str, text: str) -> str:
    """Libraries report 12.1.3 as one number, each in its own way."""
    parts = re.findall("[0-9]+", text)
    if len(parts) != 1:
        return ".".join(parts)
    number = int(parts[0])
    if number < 1000:
        return ""  # 0 for a library that did not load; CUPTI counts its interfaces
    if component == "cudart":
        return f"{number // 1000}.{number % 1000 // 10}"
    wide = number >= 90000 or component == "cublas"
    major, rest = divmod(number, 10000 if wide else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"
