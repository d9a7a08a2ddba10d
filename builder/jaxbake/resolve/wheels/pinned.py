"""Finding the files of a project's pins: by hash on the sources, else at the project's URLs."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxbake.compat.components import STACK
from jaxbake.errors import OutsideTrouble
from jaxbake.pins.model import Pin, normal_version
from jaxbake.sources.client import IndexClient
from jaxbake.sources.git import COMMIT, GitSource
from jaxbake.sources.listing import Link, Source
from jaxbake.sources.source_metadata import SourceMetadata, as_metadata

Files = list[tuple[Source, Link]]

OF_THE_PROJECT = Source("", label="project")
GIT = Source("", label="git")
# The build requirements assumed for a repository that cannot be read.
USUAL_BACKENDS = ["setuptools", "wheel", "setuptools-scm", "hatchling", "poetry-core", "flit-core"]


@dataclass(frozen=True)
class Checkout:
    """A git pin with its commit and metadata."""

    repository: GitSource  # at its commit
    version: str
    metadata: SourceMetadata
    trouble: str = ""  # why the repository could not be read, if the metadata is a guess


class PinnedFiles:
    """A project's pins by name. The hash is computed once, being part of every look-up's key."""

    def __init__(self, pins: tuple[Pin, ...], checkouts: Mapping[str, Checkout]) -> None:
        self.pins = {pin.name: pin for pin in pins}
        self.checkouts = checkouts
        self._hash = hash(pins)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PinnedFiles) and self.pins == other.pins

    def only(self, names: Collection[str]) -> "PinnedFiles":
        pins = tuple(pin for name, pin in self.pins.items() if name in names)
        return PinnedFiles(pins, {n: each for n, each in self.checkouts.items() if n in names})

    def choose(self, client: IndexClient, name: str, groups: Iterable[Files]) -> Files:
        """The files of the first group of sources that has the release that the project locked."""
        pin, is_stack = self.pins[name], STACK.fullmatch(name)
        if checkout := self.checkouts.get(name):
            metadata = as_metadata(name, checkout.version, checkout.metadata["requires"])
            return [(GIT, Link(f"{name}-{checkout.version}.tar.gz", f"data:,{metadata}"))]
        own = [(OF_THE_PROJECT, link) for link in pin.links]
        if own and not (pin.hashes or is_stack):  # without hashes, no copy is known to be equal
            return own
        others: Files = []
        for files in groups:
            genuine = [each for each in files if not _has_other_hash(client, pin, each[1])]
            if any(_is_pinned(pin, link) for _, link in genuine):
                return genuine
            others = others or genuine
        # A public package may share a private one's name, so only the stack has other releases.
        return own + others if is_stack or not own else own


def _is_pinned(pin: Pin, link: Link) -> bool:
    stem = link.file.removesuffix(".tar.gz").removesuffix(".zip")
    return _is_same(stem.split("-")[1 if stem == link.file else -1], pin.version)


@lru_cache(maxsize=50_000)
def _is_same(text: str, pin: str | None) -> bool:
    return bool(pin and normal_version(text) and Version(text) == Version(pin))


def _has_other_hash(client: IndexClient, pin: Pin, link: Link) -> bool:
    if not (pin.hashes and _is_pinned(pin, link)):
        return False
    sha256 = client.known_hash(link)
    return bool(sha256 and sha256 not in pin.hashes)


def with_real_names(client: IndexClient, pins: tuple[Pin, ...]) -> tuple[Pin, ...]:
    """A git pin that is only an address has the name that its source states."""
    named = {pin.name: pin for pin in pins if not pin.is_unnamed}
    for pin in pins:
        if pin.git and pin.is_unnamed:
            name = canonicalize_name(client.checkout(pin.git)[1].get("name") or pin.name)
            named[name] = replace(pin, name=name)
    return tuple(named.values())


def check_out(client: IndexClient, pin: Pin, repository: GitSource) -> Checkout:
    needs = list(pin.needs)
    try:
        commit, metadata = client.checkout(repository)
    except OutsideTrouble as trouble:
        if not (pin.version and COMMIT.fullmatch(repository.revision)):
            raise
        guess = SourceMetadata(
            version=None, requires=needs, build_requires=USUAL_BACKENDS, compiles=False
        )
        return Checkout(repository, pin.version, guess, trouble.cause)
    if pin.version:  # a uv.lock lists the requirements, even those that only running setup.py gives
        metadata = metadata | {"requires": needs}
    version = pin.version or normal_version(metadata["version"]) or f"0+g{commit[:12]}"
    return Checkout(replace(repository, revision=commit), version, metadata)
