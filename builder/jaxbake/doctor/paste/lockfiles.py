"""uv.lock and poetry.lock, line by line: pasted ones are often cut short, and whole ones large."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from jaxbake.doctor.model import Package
from jaxbake.doctor.paste.rows import applies

STARTS = ("[[package]]", "[[distribution]]", "[[packages]]")

_TOML = re.compile(r"[\[\]{}\"'#]|[\w.\"-]{1,99} ?= ?[\[{\"'tf]|[\w-]{1,99} = ")
_KEY = re.compile(r"([\w-]{1,99}) ?= ?(.*)")
_DEPENDENCY = re.compile(r'\{ ?name ?= ?"([^"]{1,99})"')
_NEXT_DEPENDENCY = re.compile(r"(?=\{ ?name ?=)")
_VERSION = re.compile(r', ?version ?= ?"([^"]{1,99})"')
_EXTRAS = re.compile(r"extra ?= ?\[([^\]]{0,500})\]")
_MARKER = re.compile(r'marker ?= ?"([^"]{1,2000})"')
_QUOTED = re.compile(r'"((?:[^"\\]|\\.){0,2000})"')
_CUDA_MAJOR = re.compile(r"(?:jax-cuda(\d\d)-plugin|nvidia-cudnn-cu(\d\d))")
_MOST_GROUPS = 30


@dataclass(frozen=True)
class _Edge:
    name: str
    version: str | None
    extras: tuple[str, ...]
    marker: str


@dataclass(eq=False)
class _Locked:
    name: str = ""
    version: str = ""
    markers: list[str] = field(default_factory=list)
    edges: dict[str, list[_Edge]] = field(default_factory=dict)  # extra or group; "" for the rest


class LockReader:
    def __init__(self, python: str) -> None:
        self._python = python
        self._locked: list[_Locked] = []
        self._table = self._key = ""

    def take(self, line: str) -> bool:
        """False for a line that is no part of the file."""
        if line.startswith(("{ url", "{file", "sdist")):
            return True
        if line in STARTS:
            self._locked.append(_Locked())
            self._table = self._key = ""
        elif not _TOML.match(line) or line.startswith(("[pip3]", "[conda]", "# packages in")):
            return False
        elif line.startswith("["):
            self._table = line
        else:
            self._read(self._locked[-1], line)
        return True

    def packages(self) -> list[Package]:
        """What one Linux machine installs from it, with every extra that fits the others."""
        named: dict[str, list[_Locked]] = {}
        for locked in self._locked:
            if locked.name and self._fits(locked):
                named.setdefault(locked.name, []).append(locked)
        needed = {e.name for each in self._locked for edges in each.edges.values() for e in edges}
        # The project itself, or every package where the file gives no graph.
        roots = [max(same, key=_for_cuda) for name, same in named.items() if name not in needed]
        roots = roots or [same[-1] for same in named.values()]
        chosen = self._reach(named, [(root, "") for root in roots])
        groups = [(root, group) for root in roots for group in root.edges if group]
        groups.sort(key=lambda pair: not re.search("cu|gpu", pair[1]))
        for pair in groups[:_MOST_GROUPS]:
            more = self._reach(named, [pair])
            if _agree(chosen, more):
                chosen |= more
        if len(plugins := sorted(n for n in chosen if re.fullmatch(r"jax-cuda..-plugin", n))) > 1:
            # Without a graph, two plugins are two extras: the older major stands for both.
            other = re.compile(rf"(?:jax-cuda|.*-cu){plugins[-1][8:10]}\b.*")
            chosen = {name: each for name, each in chosen.items() if not other.fullmatch(name)}
        return [Package(name, locked.version) for name, locked in chosen.items()]

    def _read(self, locked: _Locked, line: str) -> None:
        value = line
        if key := _KEY.match(line):
            self._key, value = key.groups()
        if not self._table and self._key in ("name", "version") and key:
            text = value.partition("#")[0].strip(" \"'")[:99]
            setattr(locked, self._key, canonicalize_name(text) if self._key == "name" else text)
        elif not self._table and self._key in ("resolution-markers", "markers", "marker"):
            locked.markers += [text.replace('\\"', '"') for text in _QUOTED.findall(value[:8000])]
        elif self._key == "dependencies" or self._table.endswith("-dependencies]"):
            edges = locked.edges.setdefault(self._key if self._table else "", [])
            edges += filter(None, map(_edge, _NEXT_DEPENDENCY.split(value)))

    def _fits(self, locked: _Locked) -> bool:
        return not locked.markers or any(applies(each, self._python) for each in locked.markers)

    def _reach(
        self, named: dict[str, list[_Locked]], start: Iterable[tuple[_Locked, str]]
    ) -> dict[str, _Locked]:
        waiting = list(start)
        seen, found = set(waiting), dict[str, _Locked]()
        while waiting:
            locked, group = waiting.pop()
            found.setdefault(locked.name, locked)
            for edge in locked.edges.get(group, ()):
                if edge.marker and not applies(edge.marker, self._python):
                    continue
                same = named.get(edge.name, [])[-_MOST_GROUPS:]
                for target in [each for each in same if edge.version in (None, each.version)][-1:]:
                    new = {(target, extra) for extra in ("", *edge.extras)} - seen
                    seen |= new
                    waiting += sorted(new, key=lambda pair: pair[1])
        return found


def _edge(text: str) -> _Edge | None:
    name = _DEPENDENCY.match(text)
    if name is None:
        return None
    version, extras, marker = _VERSION.search(text), _EXTRAS.search(text), _MARKER.search(text)
    return _Edge(
        canonicalize_name(name[1]),
        version[1] if version else None,
        tuple(_QUOTED.findall(extras[1])) if extras else (),
        marker[1] if marker else "",
    )


def _for_cuda(locked: _Locked) -> tuple[bool, list[int]]:
    return "+cpu" not in locked.version, [int(n) for n in re.findall("[0-9]{1,9}", locked.version)]


def _agree(chosen: dict[str, _Locked], more: dict[str, _Locked]) -> bool:
    """Extras for another accelerator, CUDA major or release are never installed together."""

    def backends(names: Iterable[str]) -> set[str]:
        found = {m[1] or m[2] for name in names if (m := _CUDA_MAJOR.fullmatch(name))}
        return found | {name for name in names if name in ("libtpu", "jax-metal")}

    ours, theirs = backends(chosen), backends(more)
    same_releases = all(chosen.get(name, each) is each for name, each in more.items())
    return same_releases and (not ours or theirs <= ours)
