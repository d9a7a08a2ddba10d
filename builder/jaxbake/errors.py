"""Every failure that ends a command. Each class carries its exit code."""

import errno
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

INTERRUPTED = 130  # the shell's code for Ctrl-C


class JaxbakeError(Exception):
    """A failure with a cause and, where one is known, a way out."""

    exit_code = 1

    def __init__(self, cause: str, way_out: str = "") -> None:
        super().__init__(f"{cause}\n{way_out}" if way_out else cause)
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


def from_os_error(error: OSError) -> OutsideTrouble:
    place = f" ({error.filename})" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return OutsideTrouble(
            f"The disk is full{place}.",
            "Free some space, or move the cache with JAXBAKE_CACHE, and try again.",
        )
    return OutsideTrouble(
        f"{error.strerror or error}{place}.",
        "Check that path and its permissions. JAXBAKE_CACHE and JAXBAKE_STATE move jaxbake's own.",
    )


def first_fault(error: "ValidationError") -> str:
    """Where a document first breaks its model, and how. The value is left out: it may be secret."""
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or 'its top level'}: {first['msg']}"
