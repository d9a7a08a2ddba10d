"""The one place where text leaves the program, and where secrets are taken out of it.

Standard output holds a command's result; everything else goes to standard error.
"""

import errno
import io
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, TextIO

from jaxbake.errors import JaxbakeError, writing
from jaxbake.redaction import redact, remember_environment

if TYPE_CHECKING:
    from rich.console import Console


class _Outlet(io.TextIOBase):
    """Stands in for a standard stream, so that tracebacks and libraries' logs pass here too."""

    def __init__(self, stream: TextIO | None, is_result: bool) -> None:
        self.stream, self._is_result = stream or io.StringIO(), is_result  # None: it was closed
        self.reword: Callable[[str], str] = lambda text: text

    @property
    def encoding(self) -> str:  # type: ignore[override]
        return self.stream.encoding or "utf-8"

    def isatty(self) -> bool:
        return self.stream.isatty()

    def fileno(self) -> int:
        return self.stream.fileno()

    def write(self, text: str) -> int:
        shown = redact(self.reword(text), self._is_result).encode(self.encoding, "backslashreplace")
        self.send(shown.decode(self.encoding))
        return len(text)

    def send(self, content: str | bytes) -> None:
        try:
            with writing("standard output"):
                if isinstance(content, bytes):
                    self.stream.buffer.write(content)
                else:
                    self.stream.write(content)
                self.stream.flush()
        except OSError as error:
            # Else Python would fail again at exit, on what is left in the buffer.
            with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self.fileno())
            # A full log or a closed terminal must not stop the work, or its clean-up.
            if self._is_result or error.errno == errno.EPIPE:
                raise


def guard_streams() -> None:
    remember_environment()
    sys.stdout, sys.stderr = _Outlet(sys.stdout, True), _Outlet(sys.stderr, False)


def reword_with(reword: Callable[[str], str]) -> None:
    """Pass all later text of this command through a function, wherever the text was written."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, _Outlet):
            stream.reword = reword


def console(stderr: bool = False) -> "Console":
    """Text is printed as it is: brackets in it are not markup, and a log gets no line breaks."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 240
    return _console_class()(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


@cache
def _console_class() -> "type[Console]":
    from rich.console import Console  # slow to import, and the quick commands do without
    from rich.text import Text

    class Redacting(Console):
        def render_str(self, text: str, **options: Any) -> Text:
            """Before a table folds or cuts a cell, after which no secret could be recognised."""
            return super().render_str(redact(text), **options)

    return Redacting


def say(text: str, style: str = "", stderr: bool = False) -> None:
    console(stderr).print(text, style=style, soft_wrap=True)


def say_quickly(text: str, colour: str | None = None) -> None:
    """Without rich, whose import would take a good part of a quick command's time."""
    import typer

    typer.secho(redact(text), fg=None if os.environ.get("NO_COLOR") else colour)


def print_json(document: object) -> None:
    _send(as_json(document, indent=2) + "\n")


def as_json(document: object, indent: int | None = None) -> str:
    """Each string is redacted by itself, so that the whole stays valid."""
    return json.dumps(_redacted(document), indent=indent)


def print_document(text: str) -> None:
    """For a file or another program, and so in UTF-8 whatever the terminal takes."""
    _send(redact(text, is_result=True))


def print_error(error: JaxbakeError, subject: str = "") -> None:
    say(f"error: {subject + ': ' if subject else ''}{error.cause}", "red", stderr=True)
    if error.way_out:
        say(error.way_out, stderr=True)


def _send(text: str) -> None:
    outlet = sys.stdout if isinstance(sys.stdout, _Outlet) else _Outlet(sys.stdout, True)
    has_bytes = hasattr(outlet.stream, "buffer")
    outlet.send(text.encode(errors="surrogateescape") if has_bytes else text)


def _redacted(value: object) -> object:
    if isinstance(value, dict):
        return {_redacted(key): _redacted(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(each) for each in value]
    if isinstance(value, str):
        return redact(sys.stdout.reword(value) if isinstance(sys.stdout, _Outlet) else value)
    return value
