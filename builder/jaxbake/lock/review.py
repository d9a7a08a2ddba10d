"""A stored lock under today's rules, which may be stricter than those that it was made by."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from jaxbake.compat import Finding
from jaxbake.compat.verdict import errors_in
from jaxbake.lock.model import Lock
from jaxbake.lock.verdict import judge_lock, lost_from, narrowed
from jaxbake.matrix import Cell
from jaxbake.places import is_installed

TOO_WIDE = "envelope-too-wide"


@dataclass(frozen=True)
class Review:
    lock: Lock | None  # with the envelope that holds today; None where a rule refuses it
    findings: tuple[Finding, ...]
    faults: tuple[Finding, ...] = ()  # those findings that the stored file must be mended for


def review(cell: Cell, stored: Lock, matrix_file: Path | None = None) -> Review:
    findings, command = judge_lock(cell, stored), mend_command(matrix_file, cell.id)
    if errors := errors_in(findings):
        fix = (
            f"The stored lock is older than this rule. Run `{command}`: it moves only the pins "
            "that must move, or gives the nearest entry that works."
        )
        errors = tuple(replace(error, fix=fix) for error in errors)
        return Review(None, errors, errors)
    if (lock := narrowed(cell, stored)) is stored:
        return Review(lock, findings)
    too_wide = Finding(
        TOO_WIDE,
        "warning",
        f"The stored lock claims {lost_from(stored.envelope, lock.envelope)}, which a later rule "
        f"excludes. `{command}` records that, and moves no pin.",
        ("gpu", "driver"),
        f"Run `{command}`.",
        "the stored lock",
    )
    return Review(lock, (too_wide, *findings), (too_wide,))


def mend_command(matrix_file: Path | None, cell_id: str | None = None) -> str:
    """As it is typed in the current folder."""
    words = ["jaxbake", "lock", "--mend", *(["--id", cell_id] if cell_id else [])]
    is_own = matrix_file and not is_installed(matrix_file)
    if matrix_file and is_own and matrix_file.resolve() != Path("matrix.yaml").resolve():
        words += ["--matrix", str(matrix_file)]
    return shlex.join(words)
