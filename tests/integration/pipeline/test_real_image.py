"""The CUDA 12.3 default cell, on real wheels."""

import pytest

from released.internals import stored_report, tags_earned
from support.images import bootstrap_system, run_in
from support.real_images import verified
from support.small_project import CELL

pytestmark = [pytest.mark.docker, pytest.mark.network, pytest.mark.real_wheels]
AS_ON_A_CLUSTER = {"user": "12345", "read_only": True, "tmpfs": {"/tmp": ""}}


def test_it_is_inspected_and_tagged_by_what_it_holds(real_image):
    is_reused = not tags_earned(real_image.fingerprint, real_image.labels)
    report = verified(real_image) if is_reused else stored_report(real_image.fingerprint)
    assert report["level"] == "inspected", report["checks"]
    assert all(check["status"] == "skipped" for check in report["checks"] if check["needs_gpu"])
    passed = {check["name"] for check in report["checks"] if check["status"] == "passed"}
    for gpu in ("A100", "H100"):
        assert {f"simulated:{gpu}:{what}" for what in ("start", "pallas", "all-to-all")} < passed
    tags = tags_earned(real_image.fingerprint, real_image.labels)
    assert tags == [f"{CELL}-{bootstrap_system()}-candidate"]


@pytest.mark.parametrize(("gpu", "level"), [("V100", "inspected"), ("B200", "failed")])
def test_it_is_asked_about_a_gpu_that_its_cell_does_not_name(real_image, gpu, level):
    report = verified(real_image, "--simulate", gpu)
    assert (report["level"], report["partial"], report["fingerprint"]) == (level, True, None)
    statuses = {check["name"]: check["status"] for check in report["checks"]}
    assert statuses[f"simulated:{gpu}:start"] == "passed"
    assert (statuses[f"simulated:{gpu}:elementwise"] == "passed") == (level == "inspected")


def test_jax_computes_for_any_user_on_a_read_only_root(docker_client, real_image):
    program = "import jax; print(jax.__version__, jax.jit(lambda x: x @ x)(jax.numpy.arange(4)))"
    script = f"JAX_PLATFORMS=cpu python -c '{program}'"
    run = run_in(docker_client, real_image, script, **AS_ON_A_CLUSTER)
    assert (run.stdout, run.stderr) == ("0.6.2 14\n", "")


def test_with_no_gpu_jax_imports_and_then_raises_with_the_ways_out(docker_client, real_image):
    script = "python -c 'import jax; print(jax.__version__); jax.numpy.ones(2)'"
    run = run_in(docker_client, real_image, script, **AS_ON_A_CLUSTER)
    assert (run.status, run.stdout, run.stderr.count("Traceback")) == (1, "0.6.2\n", 1)
    assert all(words in run.stderr for words in ("--gpus all", "--nv", "JAX_PLATFORMS=cpu"))
