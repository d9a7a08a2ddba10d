"""From the names and hashes in a lock to addresses on this machine's sources."""

from collections.abc import Iterable

from jaxbake.errors import OutsideTrouble
from jaxbake.lock.model import CondaPackage, Wheel
from jaxbake.matrix.cell import Cell
from jaxbake.net.addresses import local_path
from jaxbake.platforms import Platform
from jaxbake.sources.client import IndexClient
from jaxbake.sources.routes import Routes, publisher, routes_for
from jaxbake.sources.settings import conda_channel, index_settings
from jaxbake.threads import side_by_side


def conda_url(package: CondaPackage) -> str:
    return f"{conda_channel()}/{package.subdir}/{package.file}"


def locate_wheels(wheels: Iterable[Wheel], cell: Cell) -> dict[str, str]:
    """The address of each wheel by its hash. It may hold credentials."""
    wanted = list(wheels)
    if not wanted:
        return {}
    routes = routes_for(cell, index_settings())
    # A cached listing could name a file that is gone, or a signed address that has expired.
    with IndexClient(refresh=True) as client:
        urls = side_by_side(lambda wheel: _locate(wheel, routes, client, cell.platform), wanted)
        return {wheel.sha256: url for wheel, url in zip(wanted, urls, strict=True)}


def _locate(wheel: Wheel, routes: Routes, client: IndexClient, platform: Platform) -> str:
    # The hash settles which file it is, so any source will do, and the nearest is best.
    sources = sorted((*routes.main, *routes.added), key=lambda source: not local_path(source.url))
    trouble, unhashed, differs = None, None, False
    for source in filter(None, (*sources, publisher(wheel.source))):
        if unhashed and source.label != "index":
            break
        try:
            links = client.links(source, wheel.name, platform)
        except OutsideTrouble as error:
            trouble = trouble or error
            continue
        for link in (link for link in links if link.file == wheel.file):
            sha256 = client.known_hash(link)
            if sha256 == wheel.sha256:
                return link.url
            differs = differs or sha256 is not None
            unhashed = unhashed or (None if sha256 else link.url)
    if unhashed:
        return unhashed
    state = "has another hash on your sources" if differs else "is no longer on your sources"
    raise trouble or OutsideTrouble(
        f"The locked file {wheel.file} {state}.",
        "Run `jaxbake lock --upgrade` to lock what they have now.",
    )
