"""Reports, kept by the fingerprint of their image."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from pydantic import ValidationError

from jaxbake.errors import BadInput, OutsideTrouble, from_os_error
from jaxbake.files import write_atomically
from jaxbake.limits import REPORT, read_limited
from jaxbake.places import NoHome, cache_dir, state_dir
from jaxbake.verify.evidence import proves_failure, setups_of
from jaxbake.verify.report import Report

_GPU, _CPU = "gpu.json", "cpu.json"  # the last run of each kind
_OTHER_FAILURES = "failed-*.json"  # each name ends as that of its kind


class ReportNotSaved(OutsideTrouble):
    def __init__(self, report: Report, cause: str, way_out: str) -> None:
        super().__init__(cause, way_out)
        self.report = report


def save_report(report: Report, labels: Mapping[str, str], on_gpu: bool) -> None:
    """A run without a GPU never replaces one with a GPU, whether that passed or failed."""
    assert report.fingerprint
    folder, _ = _folders(report.fingerprint)
    kind = _GPU if on_gpu else _CPU
    try:
        _set_failure_aside(folder / kind, labels)
        _write(folder / kind, report)
    except BaseException as error:
        consequence = _withdraw_passes(report, kind) if report.earned_level == "failed" else ""
        if not isinstance(error, OSError):
            raise
        trouble = from_os_error(error)
        cause = f"The report could not be stored as {folder / kind}. {trouble.cause}"
        raise ReportNotSaved(report, cause, f"{trouble.way_out} {consequence}".strip()) from error
    for path, old in readable_reports(report.fingerprint).items():
        if path.name != kind and _replaces(report, kind, old, path, labels):
            path.unlink(missing_ok=True)


def _stored_reports(fingerprint: str, read: Callable[[Path], Report | None]) -> dict[Path, Report]:
    """The last runs first, and of those the GPU's."""
    folder, spare = _folders(fingerprint)
    for path in _other_failures(spare):
        with suppress(OSError, BadInput):  # as soon as it can, since the cache may be deleted
            write_atomically(folder / path.name, read_limited(path, REPORT))
            path.unlink()
    paths = (folder / _GPU, folder / _CPU, *_other_failures(folder), *_other_failures(spare))
    return {path: it for path in paths if (it := read(path)) and it.fingerprint == fingerprint}


def readable_reports(fingerprint: str) -> dict[Path, Report]:
    """For a new run, which no earlier file may stop. Nothing that gives a tag goes by these."""
    return _stored_reports(fingerprint, _read_if_whole)


def standing_report(fingerprint: str) -> Report | None:
    """The report that decides the image's level: a failed one, else the GPU's, else the CPU's."""
    reports = _stored_reports(fingerprint, _read).values()
    return min(reports, key=lambda report: report.earned_level != "failed", default=None)


def gpu_report(fingerprint: str) -> Report | None:
    """The last run on this machine's GPUs."""
    return readable_reports(fingerprint).get(_folders(fingerprint)[0] / _GPU)


def gpu_failures(fingerprint: str, labels: Mapping[str, str]) -> dict[Path, Report]:
    """Those that a registry would take as receipts.

    A machine that only promotes needs no state folder. But a file that is there must be read.
    """
    try:
        reports = _stored_reports(fingerprint, lambda p: _read(p) if os.path.lexists(p) else None)
    except NoHome:
        return {}
    return {path: it for path, it in reports.items() if proves_failure(it, fingerprint, labels)}


def _replaces(new: Report, kind: str, old: Report, path: Path, labels: Mapping[str, str]) -> bool:
    assert old.fingerprint
    is_verified = new.earned_level == "verified"  # which repeats every check that needs no GPU
    if proves_failure(old, old.fingerprint, labels):
        is_verdict = is_verified or proves_failure(new, old.fingerprint, labels)
        return is_verdict and set(setups_of(old)) <= set(setups_of(new))
    return is_verified or path.name.endswith(kind)


def _set_failure_aside(path: Path, labels: Mapping[str, str]) -> None:
    """Machines may share this folder, and a pass on one GPU says nothing of another."""
    with suppress(BadInput):  # a damaged one is what the new run replaces
        old = _read(path)
        if old and old.fingerprint and proves_failure(old, old.fingerprint, labels):
            path.replace(_new_failure(path.parent, path.name))


def _withdraw_passes(failure: Report, kind: str) -> str:
    """Removing makes room on a full disk, or the cache lies on another. Says what came of it."""
    assert failure.fingerprint
    folder, spare = _folders(failure.fingerprint)
    is_withdrawn = False
    with suppress(OSError):
        for path in (folder / _GPU, folder / _CPU):
            with suppress(BadInput):  # a damaged one is no pass
                if (old := _read(path)) and old.earned_level != "failed":
                    path.unlink()
        is_withdrawn = True
    for place in (folder, spare):
        with suppress(OSError):
            _write(path := _new_failure(place, kind), failure)
            return f"The failure stands all the same: it is kept as {path}."
    unknown = "`jaxbake promote` will not know of the failure until you attest its report."
    if is_withdrawn:
        return f"No earlier pass stands on this machine, but {unknown}"
    return f"AN EARLIER PASS MAY STILL STAND: delete {folder} before you push this image. {unknown}"


def _folders(fingerprint: str) -> tuple[Path, Path]:
    name = fingerprint.removeprefix("sha256:")
    folder = state_dir() / "reports" / name
    try:
        return folder, cache_dir() / "unsaved-reports" / name
    except NoHome:
        return folder, folder / "unsaved"


def _other_failures(folder: Path) -> list[Path]:
    return sorted(folder.glob(_OTHER_FAILURES)) if os.access(folder, os.R_OK) else []


def _new_failure(folder: Path, kind: str) -> Path:
    return folder / f"failed-{uuid4().hex[:12]}-{kind}"


def _write(path: Path, report: Report) -> None:
    write_atomically(path, report.model_dump_json(indent=2).encode() + b"\n")


def _read_if_whole(path: Path) -> Report | None:
    with suppress(BadInput, OSError):
        return _read(path)
    return None


def _read(path: Path) -> Report | None:
    try:
        return Report.model_validate_json(read_limited(path, REPORT))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValidationError as error:
        raise BadInput(
            f"{path} is damaged, or was written by a newer jaxbake.",
            "Upgrade jaxbake, or delete the file and verify the image again.",
        ) from error
