"""Standard output holds a command's result; everything else goes to standard error."""

import json
import sys
from typing import TYPE_CHECKING

from jaxbake.errors import JaxbakeError

if TYPE_CHECKING:
    from rich.console import Console


def console(stderr: bool = False) -> "Console":
    """Text is printed as it is: brackets in it are not markup, and a log gets no line breaks."""
    from rich.console import Console  # slow to import, and the quick commands do without

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 240
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def say(text: str, style: str = "", stderr: bool = False) -> None:
    console(stderr).print(text, style=style, soft_wrap=True)


def print_json(document: object) -> None:
    sys.stdout.write(json.dumps(document, indent=2) + "\n")


def print_error(error: JaxbakeError, subject: str = "") -> None:
    say(f"error: {subject + ': ' if subject else ''}{error.cause}", "red", stderr=True)
    if error.way_out:
        say(error.way_out, stderr=True)
