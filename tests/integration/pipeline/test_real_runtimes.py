"""Default cells on real wheels, with no daemon in reach: from `make build` to a result of JAX."""

import json
import os
import subprocess
import sys

import pytest

from support.internals import passing_cache
from support.runtimes import OTHERS, ROOTLESS, runtime_variables
from support.small_project import ROOT, assert_ordinary
from support.squashed import apptainer

pytestmark = [pytest.mark.network, pytest.mark.real_wheels, pytest.mark.exhaustive]
PRODUCT = ["python", "-c", "import jax; print(jax.jit(lambda x: x @ x)(jax.numpy.arange(4)))"]


@pytest.fixture
def user(request, tmp_path):
    """Runs a command that must succeed, and gives its output."""
    with runtime_variables(request.param) as variables, passing_cache():

        def output(*command):
            env = os.environ | variables | {"JAXBAKE_STATE": str(tmp_path / "state")}
            run = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
            assert run.returncode == 0, run.stderr
            assert_ordinary(run.stderr)
            return run.stdout

        yield output


def make(user, *words):
    document = user("make", "--silent", *words, "BASE=bootstrap", "ARGS=--json")
    [image] = json.loads(document)["images"]
    return image


@pytest.mark.parametrize("user", [ROOTLESS, OTHERS[0]], indirect=True)
def test_it_is_built_pushed_and_run(user, registry):
    cell = ["CUDA=12.3", f"REPOSITORY={registry.host}/jax"]
    built = make(user, "build", *cell)
    assert built["level"] in ("inspected", "verified")
    pushed = make(user, "push", *cell)
    assert registry.digest("jax", built["tags"][0].rpartition(":")[2]) == pushed["digest"]
    assert user(sys.executable, "-m", "jaxbake", "run", "--no-gpu", "--", *PRODUCT) == "14\n"


@pytest.mark.parametrize("user", [ROOTLESS], indirect=True)
def test_its_sif_computes_and_names_the_image(user, tmp_path):
    built = make(user, "build", "CUDA=12.3", f"OUTPUT=sif:{tmp_path}/jax.sif")
    try:
        script = 'JAX_PLATFORMS=cpu "$@" && jaxbake-verify --json'
        ran = apptainer(
            tmp_path, "exec", "--cleanenv", "jax.sif", "sh", "-c", script, "sh", *PRODUCT
        )
        result, report = ran.stdout.split("\n", 1)
        assert (result, json.loads(report)["fingerprint"]) == ("14", built["fingerprint"])
    finally:
        (tmp_path / "jax.sif").unlink()


@pytest.mark.parametrize("user", [ROOTLESS], indirect=True)
def test_the_devel_cell_passes_its_checks(user):
    built = make(user, "build", "FLAVOR=devel", "REPOSITORY=devel-without-a-daemon")
    assert built["level"] in ("inspected", "verified")
