"""Standard output holds a command's result; everything else goes to standard error."""

import json
import sys

from rich.console import Console
from rich.text import Text

from jaxbake.errors import JaxbakeError


def console(stderr: bool = False) -> Console:
    """Text is printed as it is: brackets in it are not markup, and a log gets no line breaks."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 240
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def say(text: str, style: str = "", stderr: bool = False) -> None:
    console(stderr).print(Text(text, style), soft_wrap=True)


def print_json(document: object) -> None:
    sys.stdout.write(json.dumps(document, indent=2) + "\n")


def print_error(error: JaxbakeError, subject: str = "") -> None:
    say(f"error: {subject + ': ' if subject else ''}{error.cause}", "red", stderr=True)
    if error.way_out:
        say(error.way_out, stderr=True)
