"""`jaxbake init`."""

import sys
from enum import StrEnum
from pathlib import Path
from shlex import quote
from typing import Annotated, Any

import typer

from jaxbake.cli.cell_options import with_entry_flags
from jaxbake.cli.console import console, print_error, say
from jaxbake.cli.progress import choose_progress
from jaxbake.entry_flags import FLAGS
from jaxbake.errors import BadInput
from jaxbake.matrix import format_entry
from jaxbake.matrix.flags import CellFlags
from jaxbake.pipeline.standalone import entry_to_keep
from jaxbake.render import workflows
from jaxbake.render.ci_install import SOURCES, Install, given_install, own_install
from jaxbake.render.own_wheel import UnknownOrigin
from jaxbake.render.project import start_project

_NO_WORKFLOWS = (
    f"No workflow was written. Run `jaxbake init` again with --install-from and {SOURCES}."
)


class CiService(StrEnum):
    GITHUB = "github"
    NONE = "none"


@with_entry_flags
def init(
    selectors: CellFlags,
    matrix_file: Annotated[
        Path, typer.Option("--matrix", metavar="FILE", help="Where the new matrix goes.")
    ] = Path("matrix.yaml"),
    ci: Annotated[
        CiService, typer.Option("--ci", case_sensitive=False, help="Whose workflows to write.")
    ] = CiService.GITHUB,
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
    """Start a project: a matrix of one entry or of samples, a Makefile and CI workflows."""
    project = matrix_file.parent
    if ci == CiService.NONE and (update_ci or source is not None or oidc is not None):
        raise BadInput(
            "--ci none writes no workflows, which --update-ci, --install-from and --oidc are for.",
            "Leave out one or the other.",
        )
    if update_ci and (given := selectors.given()):
        raise BadInput(
            f"--update-ci keeps the matrix, so it cannot go with {FLAGS[next(iter(given))]}.",
            "Give one of them.",
        )
    if update_ci and not matrix_file.is_file():
        raise BadInput(
            f"There is no {matrix_file} whose workflows could be updated.",
            "Name the project's matrix with --matrix, or leave out --update-ci to start one.",
        )
    entry = entry_to_keep(selectors, project, choose_progress()) if selectors.given() else None
    install = None if ci == CiService.NONE else _choose_install(project, source)
    if update_ci:
        if install is None:
            raise BadInput("The workflows need to know where jaxbake comes from.", _NO_WORKFLOWS)
        _write_workflows(matrix_file, install, oidc, again=True)
        say("\nRun `jaxbake lock --mend`, then commit .github/ and images/.")
        return

    written, kept = start_project(matrix_file, entry)
    for name in written:
        say(f"wrote {name}")
    for name in kept:
        say(f"kept  {name}, which was there already")
    if warning := workflows.bare_name_warning(project):
        say(warning, "yellow", stderr=True)
    elif install is None:
        if ci != CiService.NONE:
            say(_NO_WORKFLOWS, "yellow", stderr=True)
    elif workflows.installs_another(project, install.requirement):
        say("kept  .github/, which installs another jaxbake: --update-ci writes it again")
    else:
        _write_workflows(matrix_file, install, oidc, again=False)
    _say_next_step(matrix_file, entry, kept, has_ci=install is not None)


def _say_next_step(
    matrix_file: Path, entry: dict[str, Any] | None, kept: list[str], has_ci: bool
) -> None:
    # A Makefile that was there is the project's own.
    by_make = "Makefile" not in kept and matrix_file.parent.resolve() == Path.cwd()
    named = "" if matrix_file == Path("matrix.yaml") else f" --matrix {quote(str(matrix_file))}"
    plan, build = (f"make {it}" if by_make else f"jaxbake {it}{named}" for it in ("plan", "build"))
    rest = f"`{'make help' if by_make else 'jaxbake --help'}` lists the rest."
    if entry is None:
        say(f"\nEdit {matrix_file}, then run `{plan}`. {rest}")
        return
    if has_ci and Path(entry.get("source", "")).parts[:1] == ("..",):
        warning = f"warning: CI checks out this folder alone, and so lacks {entry['source']}."
        say(f"{warning} Make it a git submodule here, or run init inside it.", "yellow", True)
    if matrix_file.name in kept:
        say(f"\nTo add the entry, put this under `images` in {matrix_file}:")
        say(f"  - {format_entry(entry)}")
    commit = " Commit the lock that it writes to images/: CI needs it." if has_ci else ""
    say(f"\nRun `{build}`.{commit} {rest}")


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
    texts = workflows.workflow_files(
        matrix_file.name, install.requirement, oidc, workflows.needs_submodules(matrix_file)
    )
    written = workflows.write_workflows(project, texts, install.files, again)
    for name, backup in written.items():
        say(f"wrote {name}" + (f"; if you had edited it, see {backup}" if backup else ""))
    for name in texts:
        if name not in written:
            say(f"kept  {name}, which was there already")
