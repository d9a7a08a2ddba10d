"""Choosing the one file of each release that fits an image, from a source that may serve it."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.version import Version

from jaxbake.cache.memo import Once
from jaxbake.compat.components import STACK, TORCH_FAMILY
from jaxbake.pins.model import Pin
from jaxbake.platforms import Platform
from jaxbake.resolve.base import ANY_GLIBC, UNKNOWN_GLIBC
from jaxbake.resolve.wheels.file_names import fitting_ranks, parse_file_name, runs_on
from jaxbake.resolve.wheels.metadata import field_values, requirements_in
from jaxbake.resolve.wheels.pinned import Checkout, Files, PinnedFiles
from jaxbake.sources.client import IndexClient
from jaxbake.sources.listing import Link, Source
from jaxbake.sources.routes import Routes, publisher

# Their local versions name a CUDA build, which the entry chooses and the resolver may not.
BUILT_PER_CUDA = ("jaxlib", *TORCH_FAMILY)


@dataclass(frozen=True)
class Distribution:
    """A wheel or a source archive."""

    name: str
    version: Version
    link: Link
    source: Source
    uploaded: str | None = None  # the file's day, or else that of its release on another source

    def is_after(self, day: str | None) -> bool:
        return bool(day and self.uploaded and self.uploaded > day)

    @property
    def is_source(self) -> bool:
        return not self.link.file.endswith(".whl")


@dataclass(frozen=True)
class ExternalBuild:
    """A build that its makers publish outside the index, such as torch `+cu118`."""

    packages: tuple[str, ...]
    release: Version  # of the first package
    local: str
    publisher: str  # the lock's label for that source


@dataclass(frozen=True)
class WheelTarget:
    """Everything that decides which files the resolver sees for one environment."""

    routes: Routes
    platform: Platform
    python: str
    glibc: str
    named: frozenset[str] = frozenset()  # in the entry's `packages`
    builds: tuple[ExternalBuild, ...] = ()
    project: PinnedFiles | None = None
    overrides: tuple[str, ...] = ()  # they replace all that metadata asks of their packages
    wheels_only: bool = False
    as_of: str | None = None  # the resolver applies it: the finder gives later files too

    def key(self, package: str) -> Hashable:
        """What decides the package's files on any Python, so that targets share their look-ups."""
        own = package in self.named, self.pin(package), self.wheels_only
        return package, own, self.routes, self.platform, self.builds, self.as_of

    def pin(self, package: str) -> Pin | None:
        return self.project.pins.get(package) if self.project else None

    def checkout(self, package: str) -> Checkout | None:
        return self.project.checkouts.get(package) if self.project else None

    def pins(self, package: str, version: Version) -> bool:
        return bool((pin := self.pin(package)) and pin.version == str(version))

    def asks_for(self, package: str, version: Version) -> bool:
        return package in self.named or self.pins(package, version)


class Finder:
    def __init__(self, client: IndexClient) -> None:
        self.client = client
        self._dists: Once[dict[Version, Distribution]] = Once()
        self._releases: Once[list[Version]] = Once()
        self._files: Once[Files] = Once()
        self._days: Once[dict[Version, str]] = Once()

    def find(self, target: WheelTarget, package: str) -> dict[Version, Distribution]:
        key = target.key(package), target.python, target.glibc
        return self._dists.get(key, lambda: self._choose(target, package))

    def requirements(
        self, target: WheelTarget, dist: Distribution, extras: Iterable[str] = ()
    ) -> tuple[Requirement, ...]:
        metadata = self.client.metadata(dist.link)
        return requirements_in(metadata, target.python, target.platform, tuple(extras))

    def extras(self, dist: Distribution) -> list[str]:
        return field_values(self.client.metadata(dist.link), "provides-extra")

    def releases(self, target: WheelTarget, package: str) -> list[Version]:
        """The releases that are not yanked and have a file for any Python, newest first."""

        def read() -> list[Version]:
            files = [link.file for _, link in self._usable(target, package) if not link.yanked]
            return sorted({each[0] for each in map(parse_file_name, files) if each}, reverse=True)

        return self._releases.get(target.key(package), read)

    def release_days(self, target: WheelTarget, package: str) -> dict[Version, str]:
        """The day of each release's first upload, where a source tells it."""

        def read() -> dict[Version, str]:
            days: dict[Version, str] = {}
            for _, link in self.files(target, package):
                if link.uploaded and (parsed := parse_file_name(link.file)):
                    days[parsed[0]] = min(link.uploaded, days.get(parsed[0], link.uploaded))
            return days

        return self._days.get(target.key(package), read)

    def pythons(self, target: WheelTarget, package: str, version: Version) -> set[str]:
        """The Python releases that a compiled wheel's file names mention."""
        return {
            f"3.{match[1]}"
            for _, link in self.files(target, package)
            if (parsed := parse_file_name(link.file)) and parsed[0] == version
            if (match := re.search(r"-cp3(\d+)-", link.file))
        }

    def files(self, target: WheelTarget, package: str) -> Files:
        """An added source serves what the entry names, and what the main index lacks."""
        if build := next((each for each in target.builds if package in each.packages), None):
            return self._external(target, package, build)
        groups = [target.routes.main, *((source,) for source in target.routes.added)]
        if package in target.named:
            groups = [*groups[1:], groups[0]]
        homes = [publisher(build.publisher) for build in target.builds]
        groups += [(home,) for home in homes if home and not home.flat]  # torch's own triton
        listings = (_plain_builds(package, self.listed(target, each, package)) for each in groups)
        if target.project and package in target.project.pins:
            return _plain_builds(package, target.project.choose(self.client, package, listings))
        return next(filter(None, listings), [])

    def listed(self, target: WheelTarget, sources: Iterable[Source], package: str) -> Files:
        links = self.client.links
        return [(each, link) for each in sources for link in links(each, package, target.platform)]

    def _usable(self, target: WheelTarget, package: str) -> Files:
        return self._files.get(target.key(package), lambda: self._sift(target, package))

    def _sift(self, target: WheelTarget, package: str) -> Files:
        """Wheels, and the source of each release that has no wheel for Linux on any Python."""
        files = self.files(target, package)
        wheels = [(source, link) for source, link in files if link.file.endswith(".whl")]
        if package != "jax" and (target.wheels_only or STACK.fullmatch(package)):
            return wheels
        built = [(parsed[0], link) for _, link in wheels if (parsed := parse_file_name(link.file))]
        have_wheels = {version for version, _ in built}
        # Backtracking must not reach the sdists from before the package had compiled wheels.
        compiled = [
            version
            for version, link in built
            if not (link.file.endswith("-any.whl") or _is_after(link, target.as_of))
        ]
        floor = max(compiled, default=Version("0.dev0"))
        return wheels + [
            (source, link)
            for source, link in files
            if not link.file.endswith(".whl") and (parsed := parse_file_name(link.file))
            if parsed[0] not in have_wheels
            if parsed[0] >= floor or target.asks_for(package, parsed[0])
        ]

    def _external(self, target: WheelTarget, package: str, build: ExternalBuild) -> Files:
        def matching(sources: Iterable[Source]) -> Files:
            return [
                (source, link)
                for source, link in self.listed(target, sources, package)
                if (parsed := parse_file_name(link.file)) and parsed[0].local == build.local
                if package != build.packages[0] or parsed[0].public == build.release.public
            ]

        nearby = matching((*target.routes.main, *target.routes.added))
        return nearby or matching(filter(None, [publisher(build.publisher)]))

    def _choose(self, target: WheelTarget, package: str) -> dict[Version, Distribution]:
        best: dict[Version, tuple[tuple[object, ...], Distribution]] = {}
        for position, (source, link) in enumerate(self._usable(target, package)):
            parsed = parse_file_name(link.file)
            if not parsed or (link.yanked and not target.asks_for(package, parsed[0])):
                continue
            version, build_number, tags = parsed
            fitting = fitting_ranks(tags, target.platform, target.python, target.glibc)
            if not fitting and target.glibc == UNKNOWN_GLIBC and target.pins(package, version):
                # A pin has no other release to turn to. `build` asks the base for its glibc.
                newer = fitting_ranks(tags, target.platform, target.python, ANY_GLIBC)
                fitting = [-rank for rank in newer]  # so the oldest glibc is the best
            if fitting and runs_on(link.requires_python, target.python):
                # The index comes last, and wins a tie: other machines can fetch its file too.
                is_wheel = link.file.endswith(".whl")
                in_time = not _is_after(link, target.as_of)
                merit = (not link.yanked, in_time, is_wheel, -min(fitting), build_number, position)
                if version not in best or merit > best[version][0]:
                    day = link.uploaded
                    if target.as_of and not day:
                        day = self.release_days(target, package).get(version)
                    best[version] = merit, Distribution(package, version, link, source, day)
        return {version: dist for version, (_, dist) in best.items()}


def _is_after(link: Link, day: str | None) -> bool:
    return bool(day and link.uploaded and link.uploaded > day)


def _plain_builds(package: str, files: Files) -> Files:
    return [each for each in files if package not in BUILT_PER_CUDA or "+" not in each[1].file]
