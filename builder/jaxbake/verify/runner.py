"""Running `jaxbake-verify` in a container, the way a cluster would run the image."""

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.oci.image import Image
from jaxbake.runtime.model import GpuAccess, Job, Outcome, Runtime
from jaxbake.spec.labels import own_check_names
from jaxbake.spec.paths import OWN_CHECKS, VERIFIER
from jaxbake.verify.logs import read_report
from jaxbake.verify.report import Check, Report

# Each check has its own limit inside; this one is for a script that hangs as a whole.
_SECONDS = 3600
_OWN_CHECK_SECONDS = 1800  # as in images/verify/process.py


def run_verifier(runtime: Runtime, image: Image, gpu: GpuAccess | None) -> Report:
    command = [VERIFIER, "--json", "--fingerprint", image.fingerprint]
    job = Job(
        "verifying",
        [*command, "--require-gpu"] if gpu else command,
        _SECONDS + _OWN_CHECK_SECONDS * len(own := own_check_names(image.labels)),
        user="12345:12345",
        gpu=gpu,
        read_only=True,
        tmp=True,
    )
    report = read_outcome(runtime.run(image, job), image.fingerprint)
    passed = {check.name for check in report.with_status("passed")}
    lacking = [name for name in own if name not in passed and (gpu or name.startswith("check"))]
    if lacking and report.level != "failed":
        detail = f"It did not run.\nFix: leave {OWN_CHECKS} as jaxbake built it"
        failed = [Check(name=name, status="failed", detail=detail) for name in lacking]
        checks = (*(check for check in report.checks if check.name not in lacking), *failed)
        return report.model_copy(update={"level": "failed", "checks": checks})
    return report


def read_outcome(outcome: Outcome, fingerprint: str) -> Report:
    """Anything but a whole report about this image, with the exit status to match, is a failure."""
    try:  # something in a child image, a .pth file say, may print too
        report = read_report(outcome.stdout, "The output")
    except BadInput:
        report = None
    if report is None or report.fingerprint != fingerprint:
        return _broken_run(outcome, fingerprint, "without a report on this image")
    if report.trouble:
        raise OutsideTrouble(f"The checks could not be run: {report.trouble}")
    if report.earned_level == "failed" and not report.with_status("failed"):
        return _broken_run(outcome, fingerprint, "without running its checks")
    if report.earned_level != "failed" and outcome.status != 0:
        return _broken_run(outcome, fingerprint, "after reporting a pass")
    return report.model_copy(update={"level": report.earned_level})


def _broken_run(outcome: Outcome, fingerprint: str, how: str) -> Report:
    ending = "ran out of time" if outcome.status is None else f"ended with status {outcome.status}"
    if outcome.status == 137:
        ending = "was killed, perhaps for lack of memory,"
    output = outcome.output.strip()[-1500:] or "(it printed nothing)"
    detail = f"jaxbake-verify {ending} {how}. The end of its output:\n{output}"
    check = Check(name="verifier", status="failed", detail=detail)
    return Report(level="failed", fingerprint=fingerprint, checks=(check,))
