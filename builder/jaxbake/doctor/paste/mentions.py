"""Versions that people type themselves, outside any listing."""

import re
from collections import deque

from jaxbake.doctor.model import Package
from jaxbake.doctor.paste.listings import Listing

_MOST = 200  # of each kind; the last count
_NAME = r"(jax|jaxlib|numpy|scipy|torch|pytorch)"
_VERSION = r"(\d{1,4}\.[\w.+]{0,60}\w)"
_PAIR = rf"{_NAME}(?: version)?(?: ?[:=]=? ?| |-)v?{_VERSION}"
# "jax 0.4.6, jaxlib 0.4.6+cuda11.cudnn82", and nothing else on the line.
_PAIRS = re.compile(
    rf"^[-* ]{{0,3}}{_PAIR}(?:(?:[,;/ ]|and){{1,6}}{_PAIR}){{1,5}}\.?$", re.M | re.I
)
_ANSWER = rf"[^\n]{{0,40}}\n(?:```\n)?(?:Out\[\d{{1,4}}\]: )?['\"v]?{_VERSION}['\"]?$"
_ANSWERS = (
    re.compile(rf"\b{_NAME}\.__version__(?![^\n]{{0,40}}__version__){_ANSWER}", re.M),
    re.compile(rf"What (jax)/jaxlib version{_ANSWER}", re.M),
)
_PIN = re.compile(rf"(?<=[ (]){_NAME}=={_VERSION}(?=[ ,).]|$)", re.M)
_NOT_INSTALLED = re.compile("equire|ERROR|Collecting|install|depends|#")


def find_mentions(text: str) -> list[Listing]:
    lines = deque(_PAIRS.finditer(text), _MOST)
    found = [(line.start(), re.findall(_PAIR, line[0], re.I)) for line in lines]
    for pattern in _ANSWERS:
        found += [(it.start(), [(it[1], it[2])]) for it in deque(pattern.finditer(text), _MOST)]
    listings = [Listing("version lines", "report", at, _packages(pairs)) for at, pairs in found]
    versions: dict[str, set[str]] = {}
    for match in deque(_PIN.finditer(text), _MOST):
        before = text[max(match.start() - 200, 0) : match.start()].rpartition("\n")[2]
        if len(before) > 2 and not _NOT_INSTALLED.search(before):
            versions.setdefault(match[1], set()).add(match[2])
    # A sentence with two versions of one package does not say which is installed.
    sure = [(name, said.pop()) for name, said in versions.items() if len(said) == 1]
    return [*listings, Listing("prose", "hearsay", 0, _packages(sure))]


def _packages(pairs: list[tuple[str, str]]) -> dict[str, Package]:
    return {name.lower(): Package(name.lower(), version) for name, version in pairs}
