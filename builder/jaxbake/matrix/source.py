"""A matrix file's text, whichever editor saved it."""

import codecs
import re
from pathlib import Path

from jaxbake.errors import BadInput
from jaxbake.matrix.wording import at_line

MAX_BYTES = 1_000_000

# UTF-32 comes first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
# What a web page or a word processor leaves in pasted text.
_TYPOGRAPHY = {
    **dict.fromkeys(map(ord, "\u00a0\u2007\u2009\u202f"), " "),
    **dict.fromkeys(map(ord, "\u200b\ufeff"), ""),
}


def read_source(path: Path) -> str:
    text = _tidy(_decode(_read(path), path))
    if control := _CONTROL.search(text):
        raise at_line(
            path,
            text.count("\n", 0, control.start()) + 1,
            f"the control character U+{ord(control[0]):04X} cannot be part of a text file",
            "Remove it, or give the path of a YAML file.",
        )
    return text


def as_text(content: bytes) -> str:
    """For the files that a matrix names, whose comments may be in any encoding."""
    return _tidy(content.decode(_encoding_of(content), "replace"))


def _tidy(text: str) -> str:
    text = text.translate(_TYPOGRAPHY)
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise BadInput(
            f"{path}: there is no such file",
            "Check the path given to --matrix, or start a project with `jaxbake init`.",
        ) from None
    except IsADirectoryError:
        raise BadInput(
            f"{path}: this is a directory", f"Name the file, such as {path / 'matrix.yaml'}."
        ) from None
    except OSError as error:
        raise BadInput(
            f"{path}: cannot be read: {error.strerror}", "Check the path and its permissions."
        ) from None
    if len(content) > MAX_BYTES:
        raise BadInput(
            f"{path}: the file is over the limit of 1 MB",
            "Use `defaults` and lists to shorten it, or split it into several matrices.",
        )
    return content


def _decode(content: bytes, path: Path) -> str:
    encoding = _encoding_of(content)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise at_line(
            path,
            line,
            f"this is not {encoding.upper()} text",
            "Save the file as UTF-8, or give the path of a YAML file.",
        ) from None


def _encoding_of(content: bytes) -> str:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    # Without a mark, YAML tells the encoding by the zero bytes around the first character.
    match [byte == 0 for byte in content[:4]]:
        case [True, True, True, False]:
            return "utf-32-be"
        case [False, True, True, True]:
            return "utf-32-le"
        case [True, False, *_]:
            return "utf-16-be"
        case [False, True, *_]:
            return "utf-16-le"
    return "utf-8"
