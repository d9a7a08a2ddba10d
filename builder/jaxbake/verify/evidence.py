"""Reading a GPU report from a file or log, and checking that it is valid for an image."""

import json
import re
from collections.abc import Mapping

from pydantic import ValidationError

from jaxbake.compat import Gpu, misfits
from jaxbake.compat.versions import numbers
from jaxbake.errors import BadInput, CheckFailed, first_fault
from jaxbake.spec.envelope import labelled_envelope
from jaxbake.text import decode
from jaxbake.verify.report import Report, compatibility_library

LARGEST_REPORT = 8 << 20
_WORK = "gpu-jax"
_ENVELOPE = "gpu-envelope"
# Where a run lists one of these, it must have passed. Others, such as NCCL's, may be skipped.
_NEVER_SKIPPED = re.compile(r"gpu-(envelope|ready|(jax|torch)(-then-(jax|torch))?)(:.*)?")
_RUN_ON_A_GPU = (
    "Run `jaxbake verify REF --require-gpu --json` on a machine with a GPU, "
    "or the job that `jaxbake job` prints."
)


def read_report(content: bytes, name: str) -> Report:
    """The one report in `content`, which may be a job's log with other lines around it."""
    if len(content) > LARGEST_REPORT:
        raise BadInput(f"{name} is over {LARGEST_REPORT >> 20} MB, which no report is.")
    reports = _documents(decode(content))
    if not reports:
        raise BadInput(f"{name} holds no whole report.", _RUN_ON_A_GPU)
    if len(reports) > 1:
        raise BadInput(f"{name} holds several reports.", "Give each a file of its own.")
    if isinstance(version := reports[0].get("version"), int) and version > 1:
        raise BadInput(f"{name} is a report of version {version}.", "Upgrade jaxbake to read it.")
    try:
        return Report.model_validate(reports[0])
    except ValidationError as error:
        raise BadInput(f"{name} is damaged at {first_fault(error)}.", _RUN_ON_A_GPU) from None


def has_passed(report: Report, fingerprint: str, labels: Mapping[str, str]) -> bool:
    """Whether the run passed, going by its checks and not by the level that it claims.

    Raises CheckFailed if the report proves nothing about this image, either way.
    """
    whole, report = report, report.unsimulated
    if report.gpus != whole.gpus or (whole.checks and not report.checks):
        raise CheckFailed("The report is of a simulated GPU, which is no evidence.", _RUN_ON_A_GPU)
    if report.fingerprint != fingerprint:
        raise CheckFailed(
            f"The report is of another image: its fingerprint is {report.fingerprint or 'missing'}"
            f", and this image's is {fingerprint}.",
            f"A child, a parent and a rebuild each need a run of their own. {_RUN_ON_A_GPU}",
        )
    if report.partial or report.trouble:
        reason = report.trouble or "it ran only some of the checks"
        raise CheckFailed(f"The run is no verdict on the image: {reason}.", _RUN_ON_A_GPU)
    if not report.gpus:
        raise CheckFailed("The report has no GPU run.", _RUN_ON_A_GPU)
    if why := _outside(report, labels):
        raise CheckFailed(
            f"The run was outside the image's envelope: {why}.",
            "Run it on a machine that the image is for, or build a cell that names this one.",
        )
    if report.with_status("failed"):
        return False
    if failed := whole.with_status("failed"):
        raise CheckFailed(
            f"The image fails on a simulated {failed[0].simulated_gpu}, so its run on this GPU "
            "is stored neither as a pass nor as a failure.",
            f"Mend what `{failed[0].name}` names, and build it again.",
        )
    if missing := _not_passed(report):
        raise CheckFailed(
            f"The report has no whole GPU run: {', '.join(missing)} did not run.", _RUN_ON_A_GPU
        )
    if report.earned_level != "verified":
        raise CheckFailed(
            f"The report's level, {report.level}, does not fit its checks.", _RUN_ON_A_GPU
        )
    return True


def _outside(report: Report, labels: Mapping[str, str]) -> str | None:
    gpus = [Gpu(gpu.name, gpu.compute_capability) for gpu in report.gpus]
    driver = compatibility_library(report.driver, report.driver_library) or report.driver
    if why := misfits(labelled_envelope(labels), gpus, driver):
        return "; ".join(dict.fromkeys(why))
    own_check = next((check for check in report.checks if check.name == _ENVELOPE), None)
    if own_check and own_check.status == "failed":
        return own_check.detail.rstrip(".") or f"{_ENVELOPE} failed"
    # Some drivers tell only the CUDA that they support, which the script's own check judges.
    if not numbers(report.driver) and not (own_check and own_check.status == "passed"):
        return "it names no driver"
    return None


def _not_passed(report: Report) -> list[str]:
    passed = {check.name for check in report.with_status("passed")}
    missing = [c.name for c in report.with_status("skipped") if _NEVER_SKIPPED.fullmatch(c.name)]
    for index in range(len(report.gpus)):
        if not passed & {_WORK, f"{_WORK}:{index}"} and _WORK not in missing:
            missing.append(f"{_WORK}:{index}")
    if all(check.needs_gpu for check in report.with_status("passed")):
        missing.append("the checks of the image's files")
    return list(dict.fromkeys(missing))


def _documents(text: str) -> list[dict[str, object]]:
    found, position = [], 0
    for _ in range(1000):  # a log of broken JSON must not take quadratic time
        start = re.compile(r"^\s?\{", re.MULTILINE).search(text, position)
        if start is None:
            break
        try:
            document, position = json.JSONDecoder().raw_decode(text, start.end() - 1)
        except (ValueError, RecursionError):
            position = start.end()
            continue
        if "checks" in document:
            found.append(document)
    return found
