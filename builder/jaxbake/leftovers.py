"""Scratch files and child processes, and the sweep that removes those of runs that died.

A runtime sweeps its own containers and images, by the same marks and claims.
"""

import atexit
import functools
import os
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jaxbake import owner

_FOLDER, _CHILDREN = "folder", "children"  # kinds of claim
_VARIABLE = "JAXBAKE_OWNER"
_SUFFIX = ".part"

_handed_out: set[str] = set()


def scratch_path(folder: Path, prefix: str = ".") -> Path:
    """A new name in `folder`, for a file or a folder that must not outlast this run."""
    _claim_folder(folder.absolute())
    _handed_out.add(name := f"{prefix}{owner.mark()}{_SUFFIX}")
    return folder / name


@contextmanager
def temporary_folder() -> Iterator[str]:
    """In TMPDIR, for a command that needs no cache."""
    (folder := scratch_path(Path(tempfile.gettempdir()))).mkdir(mode=0o700)
    try:
        yield str(folder)
    finally:
        owner.remove_path(folder)


@contextmanager
def owned_children() -> Iterator[dict[str, str]]:
    """Variables for child processes. Theirs inherit them, so the sweep finds those too."""
    claim = owner.claim(_CHILDREN, owner.mark())
    try:
        yield {_VARIABLE: claim.value}
    except BaseException:  # ending a child does not end its own
        _kill_marked(claim.value)
        raise
    finally:
        claim.settle()


def sweep() -> None:
    with suppress(OSError):
        for lease in owner.dead_leases():
            _clear(lease, owner.is_abandoned)


@atexit.register
def _clear_own() -> None:
    """Threads that were left behind have not tidied up."""
    for lease in owner.own_leases():
        _clear(lease, _handed_out.__contains__)


def _clear(lease: Path, is_left: Callable[[str], bool]) -> None:
    claims = list(owner.claims_in(lease))
    for claim in (claim for claim in claims if claim.kind == _CHILDREN):
        _kill_marked(claim.value)  # first, or they would write again
        claim.settle()
    for claim in (claim for claim in claims if claim.kind == _FOLDER):
        _clear_folder(Path(claim.value), is_left)
        claim.settle()
    owner.empty_lease(lease)


@functools.cache
def _claim_folder(folder: Path) -> None:
    _clear_folder(folder, owner.is_abandoned)  # its claim may have gone with a cache
    owner.claim(_FOLDER, str(folder))


def _clear_folder(folder: Path, is_left: Callable[[str], bool]) -> None:
    with suppress(OSError):
        for path in folder.glob(f"*{_SUFFIX}"):
            if is_left(path.name):
                owner.remove_path(path)


def _kill_marked(mark: str) -> None:
    wanted = f"{_VARIABLE}={mark}".encode()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            # An agent that a child has started, such as git's for passwords, moves to /.
            is_agent = (process / "cwd").readlink() == Path("/")
            if not is_agent and wanted in (process / "environ").read_bytes().split(b"\0"):
                os.kill(int(process.name), signal.SIGKILL)
