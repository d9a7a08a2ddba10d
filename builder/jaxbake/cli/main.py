"""The `jaxbake` command, and the one place where a failure becomes a message and an exit code."""

import functools
import importlib
import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from jaxbake.cli.console import print_error, print_json, say
from jaxbake.errors import INTERRUPTED, JaxbakeError, from_os_error

# Each is a function of that name in the module of that name.
COMMANDS = (
    "doctor",
    "pick",
    "init",
    "plan",
    "lock",
    "build",
    "verify",
    "push",
    "attest",
    "promote",
    "ci-matrix",
    "changes",
    "job",
    "catalog",
    "cache",
    "facts",
)


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # CI runners and schedulers stop a job with SIGTERM; it gets the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_jaxbake)
    # Importing only the command that runs keeps the quick ones quick.
    for name in [name for name in COMMANDS if name in arguments[:1]] or COMMANDS:
        word = name.replace("-", "_")
        command = getattr(importlib.import_module(f"jaxbake.cli.{word}"), word)
        app.command(name)(_reporting_failures(command, as_json="--json" in arguments))
    app(list(arguments), prog_name="jaxbake")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"jaxbake {version('jaxbake')}")
        raise typer.Exit


def _jaxbake(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Locked, verified container images in which JAX and PyTorch work on your GPUs.

    Exit codes: 0 fine; 1 a check failed or a cell was refused; 2 bad input;
    3 trouble outside (daemon, network, disk, credentials); 130 interrupted.
    """


def _reporting_failures(command: Callable[..., None], as_json: bool) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**options: object) -> None:
        try:
            return command(**options)
        except BrokenPipeError:
            raise  # `| head`: typer ends quietly
        except KeyboardInterrupt:
            failure = JaxbakeError("Interrupted.", "What was finished is kept for the next run.")
            failure.exit_code = INTERRUPTED
        except (JaxbakeError, OSError) as error:
            if os.environ.get("JAXBAKE_TRACEBACK"):
                raise
            failure = error if isinstance(error, JaxbakeError) else from_os_error(error)
        print_error(failure)
        if as_json:
            print_json({"error": failure.cause, "fix": failure.way_out})
        raise typer.Exit(failure.exit_code)

    return run
