"""`jaxbake facts`: what the rule book knows, and what it does not know yet."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer
from packaging.utils import (
    InvalidSdistFilename,
    InvalidWheelFilename,
    parse_sdist_filename,
    parse_wheel_filename,
)
from packaging.version import Version

from jaxbake.cli.console import say
from jaxbake.compat.document import markdown as document
from jaxbake.compat.freshness import TOOLKIT, Watched, toolkit_row, watched
from jaxbake.errors import BadInput, CheckFailed, OutsideTrouble
from jaxbake.threads import side_by_side

if TYPE_CHECKING:
    from jaxbake.sources.client import IndexClient
    from jaxbake.sources.listing import Link, Source


def facts(
    check_index: Annotated[
        bool,
        typer.Option("--check-index", help="List releases that the facts lack; exit 1 if any."),
    ] = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print all facts and rules as Markdown.")
    ] = False,
) -> None:
    """Show which releases the compatibility facts cover."""
    if check_index and markdown:
        raise BadInput("--check-index and --markdown do different jobs.", "Give one of them.")
    if markdown:
        typer.echo(document(), nl=False)
    elif check_index:
        _check_index()
    else:
        for row in watched():
            if row.known:
                say(f"{row.package:<22}{row.known[0]} to {row.known[-1]}")


def _check_index() -> None:
    from jaxbake.net.addresses import redact
    from jaxbake.sources.client import IndexClient
    from jaxbake.sources.listing import Source
    from jaxbake.sources.settings import index_settings

    url = index_settings().index
    if url is None:
        raise BadInput("Your pip or uv settings turn the index off.", "Name one in PIP_INDEX_URL.")
    index, rows = Source(url), watched()
    with IndexClient(refresh=True) as client:
        listings = side_by_side(lambda row: _published(client, index, row.package), rows)
        if not any(listings):
            raise OutsideTrouble(
                f"{redact(url)} has none of JAX's, PyTorch's or NVIDIA's packages.",
                "Check the address: that of an index usually ends in /simple.",
            )
        lacking = sum(_report(client, *pair) for pair in zip(rows, listings, strict=True))
    if lacking:
        raise CheckFailed(
            f"The facts lack {lacking} release{'s' * (lacking > 1)}.",
            "Until they are added in jaxbake/compat/data, each is judged as the newest known.",
        )
    say("The facts cover every release on the index.")


def _published(client: "IndexClient", index: "Source", package: str) -> dict[Version, "Link"]:
    releases = {}
    for link in client.links(index, package):
        is_wheel = link.file.endswith(".whl")
        with suppress(InvalidWheelFilename, InvalidSdistFilename):
            version = (parse_wheel_filename if is_wheel else parse_sdist_filename)(link.file)[1]
            if not link.yanked and (is_wheel or version not in releases):
                releases[version] = link
    return releases


def _report(client: "IndexClient", row: Watched, published: dict[Version, "Link"]) -> int:
    versions = row.uncovered(published)
    if versions:
        say(f"{row.package} {', '.join(versions)}: add to {row.file}")
    for version in versions if row.package == TOOLKIT else ():
        link = published[Version(version)]
        if link.file.endswith(".whl"):
            say(f"  {toolkit_row(version, client.metadata(link))}")
    return len(versions)
