"""Reports, kept by the fingerprint of their image."""

from pathlib import Path

from pydantic import ValidationError

from jaxbake.errors import BadInput
from jaxbake.files import write_atomically
from jaxbake.places import state_dir
from jaxbake.verify.report import Report


def save_report(report: Report) -> None:
    """A run without a GPU never replaces one with a GPU, whether that passed or failed."""
    assert report.fingerprint
    path = _path(report.fingerprint, on_gpu=bool(report.gpus))
    write_atomically(path, report.model_dump_json(indent=2).encode() + b"\n")
    if report.earned_level == "verified":  # it repeated every check that needs no GPU
        _path(report.fingerprint, on_gpu=False).unlink(missing_ok=True)


def standing_report(fingerprint: str) -> Report | None:
    """The report that decides the image's level: a failed one, else the GPU's, else the CPU's."""
    reports = [_read(_path(fingerprint, on_gpu)) for on_gpu in (True, False)]
    own = [report for report in reports if report and report.fingerprint == fingerprint]
    return min(own, key=lambda report: report.earned_level != "failed", default=None)


def gpu_report(fingerprint: str) -> Report | None:
    """The last run on this machine's GPUs."""
    report = _read(_path(fingerprint, on_gpu=True))
    return report if report and report.fingerprint == fingerprint else None


def _path(fingerprint: str, on_gpu: bool) -> Path:
    name = "gpu.json" if on_gpu else "cpu.json"
    return state_dir() / "reports" / fingerprint.removeprefix("sha256:") / name


def _read(path: Path) -> Report | None:
    try:
        return Report.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError as error:
        raise BadInput(
            f"{path} is damaged, or was written by a newer jaxbake.",
            "Upgrade jaxbake, or delete the file and verify the image again.",
        ) from error
