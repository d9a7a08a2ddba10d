"""A matrix file's text, whichever editor saved it."""

import re
from pathlib import Path

from jaxbake import limits
from jaxbake.errors import BadInput
from jaxbake.matrix.wording import at_line
from jaxbake.text import as_text

_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


def read_source(path: Path) -> str:
    text = as_text(_read(path))
    if control := _CONTROL.search(text):
        raise at_line(
            path,
            text.count("\n", 0, control.start()) + 1,
            f"the control character U+{ord(control[0]):04X} cannot be part of a text file",
            "Remove it, save the file as UTF-8, or give the path of a YAML file.",
        )
    return text


def _read(path: Path) -> bytes:
    try:
        return limits.read_limited(path, limits.MATRIX)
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
