"""Running `jaxbake-verify` in a container, the way a cluster would run the image."""

import docker
from pydantic import ValidationError

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.progress import Progress
from jaxbake.runtime.docker.daemon import Outcome, daemon_errors, finish, scratch_container
from jaxbake.runtime.docker.gpu import GPU_ENVIRONMENT, GpuAccess
from jaxbake.runtime.docker.store import Image
from jaxbake.spec.settings import CELL_LABEL
from jaxbake.verify.report import Check, Report
from jaxbake.verify.store import save_report

VERIFIER = "/opt/python/bin/jaxbake-verify"
# Each check has its own limit inside; this one is for a script that hangs as a whole.
_SECONDS = 3600


def verify_image(
    client: docker.DockerClient, image: Image, gpu: GpuAccess | None, progress: Progress
) -> Report:
    """Run the checks and store the report."""
    if CELL_LABEL not in image.labels:
        raise BadInput(
            f"{next(iter(image.tags), image.id)} was not built by jaxbake, nor from such an image.",
            "Name one that `jaxbake build` made, or a child of one.",
        )
    command = [VERIFIER, "--json", "--fingerprint", image.fingerprint]
    environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if gpu:
        command.append("--require-gpu")
        environment |= GPU_ENVIRONMENT
    else:
        environment["NVIDIA_VISIBLE_DEVICES"] = "void"  # the default runtime may be NVIDIA's
    with (
        progress.step("Verifying on the GPU" if gpu else "Verifying without a GPU"),
        daemon_errors("verifying"),
        scratch_container(
            client,
            image.id,
            # Through a shell, so that a missing script is the image's fault and not the daemon's.
            ["/bin/sh", "-c", 'exec "$@"', "sh", *command],
            environment=environment,
            user="12345:12345",
            read_only=True,
            tmpfs={"/tmp": "rw,exec,mode=1777"},
            shm_size="1g",
            **(gpu.options if gpu else {}),
        ) as container,
    ):
        report = read_outcome(finish(container, _SECONDS), image.fingerprint)
    save_report(report)
    return report


def read_outcome(outcome: Outcome, fingerprint: str) -> Report:
    """Anything but a whole report about this image, with the exit status to match, is a failure."""
    report = _parse(outcome.stdout)
    if report is None or report.fingerprint != fingerprint:
        return _broken_run(outcome, fingerprint, "without a report on this image")
    if report.trouble:
        raise OutsideTrouble(f"The checks could not be run: {report.trouble}")
    if report.earned_level == "failed" and not report.with_status("failed"):
        return _broken_run(outcome, fingerprint, "without running its checks")
    if report.earned_level != "failed" and outcome.status != 0:
        return _broken_run(outcome, fingerprint, "after reporting a pass")
    return report.model_copy(update={"level": report.earned_level})


def _parse(stdout: str) -> Report | None:
    # Something in a child image, a .pth file say, may print before the script does.
    start = 0 if stdout.startswith("{") else stdout.find("\n{") + 1
    try:
        return Report.model_validate_json(stdout[start:])
    except ValidationError:
        return None


def _broken_run(outcome: Outcome, fingerprint: str, how: str) -> Report:
    ending = "ran out of time" if outcome.status is None else f"ended with status {outcome.status}"
    if outcome.status == 137:
        ending = "was killed, perhaps for lack of memory,"
    output = (outcome.stdout + outcome.stderr).strip()[-1500:] or "(it printed nothing)"
    detail = f"jaxbake-verify {ending} {how}. The end of its output:\n{output}"
    check = Check(name="verifier", status="failed", detail=detail)
    return Report(level="failed", fingerprint=fingerprint, checks=(check,))
