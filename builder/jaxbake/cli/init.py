"""`jaxbake init`."""

from pathlib import Path
from typing import Annotated

import typer

from jaxbake.cli.console import say
from jaxbake.render.project import start_project


def init(
    matrix_file: Annotated[
        Path, typer.Option("--matrix", metavar="FILE", help="Where the new matrix goes.")
    ] = Path("matrix.yaml"),
) -> None:
    """Start a project: the default matrix with its locks, a Makefile and CI workflows."""
    written, kept = start_project(matrix_file)
    for name in written:
        say(f"wrote {name}")
    for name in kept:
        say(f"kept  {name}, which was there already")
    say(f"\nEdit {matrix_file}, then run `make plan`. `make help` lists the rest.")
