"""The releases on the user's package index that the compatibility facts lack."""

from dataclasses import dataclass

from packaging.version import Version

from jaxbake.compat.freshness import TOOLKIT, Watched, toolkit_row, watched
from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.platforms import DEFAULT_PLATFORM
from jaxbake.resolve.wheels.file_names import parse_file_name
from jaxbake.sources.client import IndexClient
from jaxbake.sources.listing import Link, Source
from jaxbake.sources.settings import index_settings
from jaxbake.threads import side_by_side


@dataclass(frozen=True)
class MissingReleases:
    of: Watched
    versions: list[str]
    rows: list[str]  # to paste into its data file, where the metadata gives them


def missing_releases() -> list[MissingReleases]:
    url = index_settings().index
    if url is None:
        raise BadInput("Your pip or uv settings turn the index off.", "Name one in PIP_INDEX_URL.")
    index, packages = Source(url), watched()
    with IndexClient(refresh=True) as client:
        listings = side_by_side(lambda each: _published(client, index, each.package), packages)
        if not any(listings):
            raise OutsideTrouble(
                f"{url} has none of JAX's, PyTorch's or NVIDIA's packages.",
                "Check the address: that of an index usually ends in /simple.",
            )
        found = [_missing(client, *pair) for pair in zip(packages, listings, strict=True)]
    return [each for each in found if each.versions]


def _published(client: IndexClient, index: Source, package: str) -> dict[Version, Link]:
    releases = {}
    for link in client.links(index, package, DEFAULT_PLATFORM):
        parsed = None if link.yanked else parse_file_name(link.file)
        if parsed and (link.file.endswith(".whl") or parsed[0] not in releases):
            releases[parsed[0]] = link
    return releases


def _missing(client: IndexClient, of: Watched, published: dict[Version, Link]) -> MissingReleases:
    versions = of.uncovered(published)
    rows = [
        toolkit_row(version, client.metadata(link))
        for version in versions
        if of.package == TOOLKIT and (link := published[Version(version)]).file.endswith(".whl")
    ]
    return MissingReleases(of, versions, rows)
