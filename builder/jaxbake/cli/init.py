"""`jaxbake init`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from jaxbake.cli.console import console, print_error, say
from jaxbake.errors import BadInput
from jaxbake.render import workflows
from jaxbake.render.ci_install import SOURCES, Install, given_install, own_install
from jaxbake.render.own_wheel import UnknownOrigin
from jaxbake.render.project import start_project

_NO_WORKFLOWS = (
    f"No workflow was written. Run `jaxbake init` again with --install-from and {SOURCES}."
)


def init(
    matrix_file: Annotated[
        Path, typer.Option("--matrix", metavar="FILE", help="Where the new matrix goes.")
    ] = Path("matrix.yaml"),
    update_ci: Annotated[
        bool,
        typer.Option(
            "--update-ci", help="Only write the workflows again, so that they run this jaxbake."
        ),
    ] = False,
    source: Annotated[
        str | None,
        typer.Option(
            "--install-from",
            metavar="SOURCE",
            help=f"Where CI gets jaxbake: {SOURCES}. By default, from a wheel kept in .github/.",
        ),
    ] = None,
    oidc: Annotated[
        bool | None,
        typer.Option(
            "--oidc/--no-oidc",
            help="Let the login step ask GitHub for an identity token. By default, as before.",
        ),
    ] = None,
) -> None:
    """Start a project: the default matrix with its locks, a Makefile and CI workflows."""
    project = matrix_file.parent
    if update_ci and not matrix_file.is_file():
        raise BadInput(
            f"There is no {matrix_file} whose workflows could be updated.",
            "Name the project's matrix with --matrix, or leave out --update-ci to start one.",
        )
    install = _choose_install(project, source)
    if update_ci:
        if install is None:
            raise BadInput("The workflows need to know where jaxbake comes from.", _NO_WORKFLOWS)
        _write_workflows(matrix_file, install, oidc, again=True)
        say("\nRun `jaxbake lock --mend`, then commit .github/ and images/.")
        return

    written, kept = start_project(matrix_file)
    for name in written:
        say(f"wrote {name}")
    for name in kept:
        say(f"kept  {name}, which was there already")
    if warning := workflows.bare_name_warning(project):
        say(warning, "yellow", stderr=True)
    elif install is None:
        say(_NO_WORKFLOWS, "yellow", stderr=True)
    elif workflows.installs_another(project, install.requirement):
        say("kept  .github/, which installs another jaxbake: --update-ci writes it again")
    else:
        _write_workflows(matrix_file, install, oidc, again=False)
    say(f"\nEdit {matrix_file}, then run `make plan`. `make help` lists the rest.")


def _choose_install(project: Path, source: str | None) -> Install | None:
    if source is not None:
        return given_install(source)
    try:
        return own_install(project)
    except UnknownOrigin as error:
        say(f"Cannot tell how CI can install this jaxbake. {error.cause}", "yellow", stderr=True)
    while sys.stdin.isatty() and console(stderr=True).file.isatty():
        say(f"Where is it? Give {SOURCES}, or nothing to write no workflows:", stderr=True)
        if not (answer := sys.stdin.readline().strip()):
            break
        try:
            return given_install(answer)
        except BadInput as error:
            print_error(error)
    return None


def _write_workflows(matrix_file: Path, install: Install, oidc: bool | None, again: bool) -> None:
    project = matrix_file.parent
    had_oidc = workflows.uses_oidc(project)
    oidc = had_oidc if oidc is None else oidc
    if not again and oidc != had_oidc and (project / workflows.ACTION).exists():
        say("kept  .github/: only --update-ci changes its permissions")
        return
    texts = workflows.workflow_files(matrix_file.name, install.requirement, oidc)
    written = workflows.write_workflows(project, texts, install.files, again)
    for name, backup in written.items():
        say(f"wrote {name}" + (f"; if you had edited it, see {backup}" if backup else ""))
    for name in texts:
        if name not in written:
            say(f"kept  {name}, which was there already")
