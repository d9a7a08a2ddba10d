"""Reports, kept by the fingerprint of their image."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from pydantic import ValidationError

from jaxbake.errors import BadInput, OutsideTrouble, from_os_error
from jaxbake.files import write_atomically
from jaxbake.limits import REPORT, read_limited
from jaxbake.places import cache_dir, state_dir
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
        cause = f"The report is not stored in {folder}. {trouble.cause}"
        raise ReportNotSaved(report, cause, f"{trouble.way_out} {consequence}".strip()) from error
    for path, old in stored_reports(report.fingerprint).items():
        if path.name != kind and _replaces(report, kind, old, path, labels):
            path.unlink(missing_ok=True)


def stored_reports(fingerprint: str) -> dict[Path, Report]:
    """The last runs first, and of those the GPU's."""
    folder, spare = _folders(fingerprint)
    for path in spare.glob(_OTHER_FAILURES):
        with suppress(OSError):  # as soon as it can go there, since the cache may be deleted
            write_atomically(folder / path.name, read_limited(path, REPORT))
            path.unlink()
    others = sorted([*folder.glob(_OTHER_FAILURES), *spare.glob(_OTHER_FAILURES)])
    read = {path: _read(path) for path in (folder / _GPU, folder / _CPU, *others)}
    return {path: it for path, it in read.items() if it and it.fingerprint == fingerprint}


def standing_report(fingerprint: str) -> Report | None:
    """The report that decides the image's level: a failed one, else the GPU's, else the CPU's."""
    reports = stored_reports(fingerprint).values()
    return min(reports, key=lambda report: report.earned_level != "failed", default=None)


def gpu_report(fingerprint: str) -> Report | None:
    """The last run on this machine's GPUs."""
    return stored_reports(fingerprint).get(_folders(fingerprint)[0] / _GPU)


def gpu_failures(fingerprint: str, labels: Mapping[str, str]) -> list[Report]:
    """Those that a registry would take as receipts."""
    reports = stored_reports(fingerprint).values()
    return [report for report in reports if proves_failure(report, fingerprint, labels)]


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
    """Removing works on a full disk, and the cache may lie on another. Says what came of it."""
    assert failure.fingerprint
    folder, spare = _folders(failure.fingerprint)
    is_withdrawn = False
    with suppress(OSError, BadInput):
        for path in (folder / _GPU, folder / _CPU):
            if (old := _read(path)) and old.earned_level != "failed":
                path.unlink()
        is_withdrawn = True
    with suppress(OSError):
        _write(_new_failure(spare, kind), failure)
        return f"The failure stands all the same: it is kept in {spare}."
    if is_withdrawn:
        return "No earlier pass stands."
    return f"AN EARLIER PASS MAY STILL STAND: delete {folder} before you push this image."


def _folders(fingerprint: str) -> tuple[Path, Path]:
    name = fingerprint.removeprefix("sha256:")
    return state_dir() / "reports" / name, cache_dir() / "unsaved-reports" / name


def _new_failure(folder: Path, kind: str) -> Path:
    return folder / f"failed-{uuid4().hex[:12]}-{kind}"


def _write(path: Path, report: Report) -> None:
    write_atomically(path, report.model_dump_json(indent=2).encode() + b"\n")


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
