"""`jaxbake facts`: what the rule book knows, and what it does not know yet."""

from typing import Annotated

import typer

from jaxbake.cli.console import print_document, say
from jaxbake.compat.document import markdown as document
from jaxbake.compat.freshness import watched
from jaxbake.errors import BadInput, CheckFailed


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
        print_document(document())
    elif check_index:
        _check_index()
    else:
        for row in watched():
            if row.known:
                say(f"{row.package:<22}{row.known[0]} to {row.known[-1]}")


def _check_index() -> None:
    from jaxbake.pipeline.index_check import missing_releases  # slow to import

    missing = missing_releases()
    for each in missing:
        say(f"{each.of.package} {', '.join(each.versions)}: add to {each.of.file}")
        for row in each.rows:
            say(f"  {row}")
    if count := sum(len(each.versions) for each in missing):
        raise CheckFailed(
            f"The facts lack {count} release{'s' * (count > 1)}.",
            "Until they are added in jaxbake/compat/data, each is judged as the newest known.",
        )
    say("The facts cover every release on the index.")
