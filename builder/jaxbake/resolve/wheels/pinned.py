"""The files that stand for a project's pins: by their hashes, and else from where it names."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from packaging.version import InvalidVersion, Version

from jaxbake.errors import OutsideTrouble
from jaxbake.net.addresses import local_path
from jaxbake.pins.model import Pin
from jaxbake.sources.client import IndexClient
from jaxbake.sources.git import COMMIT, GitSource
from jaxbake.sources.listing import Link, Source
from jaxbake.sources.source_metadata import SourceMetadata, as_metadata

Files = list[tuple[Source, Link]]

OF_THE_PROJECT = Source("", label="project")
GIT = Source("", label="git")
# What all but a few pure Python projects are built with.
USUAL_BACKENDS = ["setuptools", "wheel", "setuptools-scm", "hatchling", "poetry-core", "flit-core"]


@dataclass(frozen=True)
class Checkout:
    """A git pin, as far as it could be read."""

    repository: GitSource  # at its commit
    version: str
    source_metadata: SourceMetadata
    trouble: str = ""  # why it could not


class PinnedFiles:
    """Compared by its contents, but hashed only once: it is part of every look-up's key."""

    def __init__(self, pins: tuple[Pin, ...], checkouts: tuple[tuple[str, Checkout], ...]) -> None:
        self.pins = {pin.name: pin for pin in pins}
        self.checkouts = dict(checkouts)
        self._hash = hash(pins)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PinnedFiles) and self.pins == other.pins

    def only(self, names: Collection[str]) -> "PinnedFiles":
        return PinnedFiles(
            tuple(pin for name, pin in self.pins.items() if name in names),
            tuple(item for item in self.checkouts.items() if item[0] in names),
        )

    def choose(
        self, client: IndexClient, name: str, groups: Iterable[Files], is_stack: bool
    ) -> Files:
        """From the first group of sources that has the very files that the project locked."""
        pin = self.pins[name]
        if checkout := self.checkouts.get(name):
            metadata = as_metadata(name, checkout.version, checkout.source_metadata["requires"])
            return [(GIT, Link(f"{name}-{checkout.version}.tar.gz", f"data:,{metadata}"))]
        own = [(OF_THE_PROJECT, link) for link in pin.links]
        if own and not (pin.hashes or is_stack):  # nothing else could be told to be the same
            return own
        others: Files = []
        for files in groups:
            genuine = [each for each in files if not _is_foreign(client, pin, each[1])]
            if any(_is_pinned(pin, link) for _, link in genuine):
                return genuine
            others = others or genuine
        # A public package of a private one's name is no other release of it.
        return own + others if is_stack or not own else own


def _is_pinned(pin: Pin, link: Link) -> bool:
    stem = link.file.removesuffix(".tar.gz").removesuffix(".zip")
    return _is_same(stem.split("-")[1 if stem == link.file else -1], pin.version)


@lru_cache(maxsize=50_000)
def _is_same(text: str, pin: str | None) -> bool:
    return bool(pin and _version(text) and Version(text) == Version(pin))


def _is_foreign(client: IndexClient, pin: Pin, link: Link) -> bool:
    if not (pin.hashes and _is_pinned(pin, link)):
        return False
    sha256 = client.hash_and_size(link)[0] if local_path(link.url) else link.sha256
    return bool(sha256 and sha256 not in pin.hashes)


def check_out(client: IndexClient, pin: Pin, repository: GitSource) -> Checkout:
    try:
        commit, source_metadata = client.checkout(repository)
    except OutsideTrouble as trouble:
        if not (pin.version and COMMIT.fullmatch(repository.revision)):
            raise
        guess = SourceMetadata(
            version=None, requires=[], build_requires=USUAL_BACKENDS, compiles=False
        )
        guess["requires"] = list(pin.needs)
        return Checkout(repository, pin.version, guess, trouble.cause)
    if pin.version:  # a uv.lock knows what it needs, even where only running setup.py tells
        source_metadata = source_metadata | {"requires": list(pin.needs)}
    version = pin.version or _version(source_metadata["version"]) or f"0+g{commit[:12]}"
    return Checkout(replace(repository, revision=commit), version, source_metadata)


def _version(text: str | None) -> str | None:
    try:
        return str(Version(text or ""))
    except InvalidVersion:
        return None
