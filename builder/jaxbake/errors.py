"""Every failure that ends a command. Each class carries its exit code."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from jaxbake import places
from jaxbake.redaction import redact

if TYPE_CHECKING:
    from pydantic import ValidationError

INTERRUPTED = 130  # the shell's code for Ctrl-C
_FULL = (errno.ENOSPC, errno.EDQUOT)
DISK_ERRORS = (*_FULL, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EPERM, errno.EIO)


class JaxbakeError(Exception):
    """A failure with a cause and, where one is known, a way out."""

    exit_code = 1

    def __init__(self, cause: str, way_out: str = "") -> None:
        # A script that imports jaxbake prints this without our console.
        super().__init__(redact(f"{cause}\n{way_out}" if way_out else cause))
        self.cause = cause
        self.way_out = way_out


class CheckFailed(JaxbakeError):
    """A check failed or a cell was refused."""

    exit_code = 1


class BadInput(JaxbakeError):
    """The user's file, flag or setting is wrong."""

    exit_code = 2


class BadValue(BadInput, ValueError):
    """A wrong value whose place in the file is not known yet. Pydantic adds that."""

    def __init__(self, reason: str, way_out: str = "", name: str = "", as_list: str = "") -> None:
        """`name` is its flag or key. `as_list` shows several values, which only a file takes."""
        super().__init__(f"{name}: {reason}" if name else reason, way_out)
        self.reason, self.as_list = reason, as_list


class OutsideTrouble(JaxbakeError):
    """The daemon, network, disk or credentials failed: no verdict on the cell."""

    exit_code = 3


class Abandoned(Exception):
    """Ends a thread's work when other work has failed, or the user has interrupted."""


@contextmanager
def writing(place: Path | str) -> Iterator[None]:
    """Name `place` in a failure of the disk. A failed write names no file, or a scratch one."""
    try:
        yield
    except OSError as error:
        if error.errno in DISK_ERRORS and str(error.filename or ".part").endswith(".part"):
            error.filename = str(place)
        raise


def from_os_error(error: OSError) -> OutsideTrouble:
    if isinstance(error, places.NoHome):
        return OutsideTrouble(
            "There is no home folder: HOME is unset, and the system does not know this user.",
            "Set JAXBAKE_CACHE and JAXBAKE_STATE to folders that you can write to, or set HOME.",
        )
    place = f" ({error.filename})" if error.filename else ""
    own = places.folder_holding(Path(str(error.filename))) if error.filename else None
    elsewhere = f", or name another folder in {own}" if own else ""
    if error.errno in _FULL:
        full = "The disk is full" if error.errno == errno.ENOSPC else "Your disk quota is used up"
        how = " (`jaxbake cache --prune`)" if own == places.CACHE_VARIABLE else ""
        return OutsideTrouble(
            f"{full}{place}.", f"Free some space there{how}{elsewhere}, and try again."
        )
    return OutsideTrouble(
        f"{error.strerror or error}{place}.",
        f"Check that path and its permissions{elsewhere}." if place else "",
    )


def first_fault(error: "ValidationError") -> str:
    """Where a document first breaks its model, and how. The value is left out: it may be secret."""
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or 'its top level'}: {first['msg']}"
