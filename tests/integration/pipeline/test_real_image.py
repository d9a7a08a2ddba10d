"""The CUDA 12.3 default cell, on real wheels."""

import pytest

from jaxbake.assemble.base.bootstrap import host_system
from jaxbake.progress import Progress
from jaxbake.publish.tags import earned_tags
from jaxbake.verify.runner import verify_image
from jaxbake.verify.store import standing_report
from support.images import run_in
from support.small_project import CELL

pytestmark = [pytest.mark.docker, pytest.mark.network, pytest.mark.real_wheels]
AS_ON_A_CLUSTER = {"user": "12345", "read_only": True, "tmpfs": {"/tmp": ""}}


def test_it_is_inspected_and_tagged_by_what_it_holds(docker_client, real_image):
    report = standing_report(real_image.fingerprint)  # there is none for a reused image
    report = report or verify_image(docker_client, real_image, None, Progress())
    assert report.level == "inspected", report.with_status("failed")
    assert all(check.status == "skipped" for check in report.checks if check.needs_gpu)
    assert earned_tags(real_image, report) == (f"{CELL}-{host_system()}-candidate",)


def test_jax_computes_for_any_user_on_a_read_only_root(docker_client, real_image):
    program = "import jax; print(jax.__version__, jax.jit(lambda x: x @ x)(jax.numpy.arange(4)))"
    script = f"JAX_PLATFORMS=cpu python -c '{program}'"
    assert run_in(docker_client, real_image, script, **AS_ON_A_CLUSTER).stdout == "0.6.2 14\n"
