"""Who gets the GPU: under NVIDIA's runtime as the default, and under Podman."""

import json
import shutil
import sys

import pytest

from jaxbake.errors import OutsideTrouble
from jaxbake.render.cell_files import BOOTSTRAP_IMAGE, TEMPLATE
from jaxbake.render.store import stored_locks, write_cell
from jaxbake.runtime.choice import open_runtime
from jaxbake.runtime.model import Job
from support.bases import own_base
from support.engines import docker_engine
from support.images import get_image, run_in
from support.small_project import CELL, ROOT, SmallProject

pytestmark = [pytest.mark.docker, pytest.mark.network, pytest.mark.exhaustive]

NVIDIAS = "ENV NVIDIA_VISIBLE_DEVICES=all CUDA_VERSION=12.3.2 NVIDIA_REQUIRE_CUDA=cuda>=12.3"
STAND_IN = "tests/support/stand_in_nvidia_runtime.py"
WRAPPER = """#!/bin/sh
case " $* " in *" create "*) exec {python} -I -S {script} {log} "$@";; esac
exec runc "$@"
"""


@pytest.fixture(scope="module")
def nvidia_by_default(docker_client, bootstrap, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvidia")
    wrapper, log, script = folder / "runtime", folder / "given", ROOT / STAND_IN
    wrapper.write_text(WRAPPER.format(python=sys.executable, script=script, log=log))
    wrapper.chmod(0o755)
    settings = {"runtimes": {"nvidia": {"path": str(wrapper)}}, "default-runtime": "nvidia"}
    with docker_engine(containerd_store=False, settings=settings) as engine:
        engine.copy_image(docker_client, BOOTSTRAP_IMAGE)
        yield engine, log


@pytest.fixture
def given(nvidia_by_default, monkeypatch):
    """The commands that have been given the GPU, as a file."""
    engine, log = nvidia_by_default
    monkeypatch.setenv("DOCKER_HOST", engine.variables["DOCKER_HOST"])
    log.write_text("")
    return log


@pytest.fixture
def client(nvidia_by_default):
    return nvidia_by_default[0].client


def base_with(client, *changes):
    return own_base(client, get_image(client, BOOTSTRAP_IMAGE), changes=changes)


@pytest.mark.parametrize("asking", ["ENV NVIDIA_VISIBLE_DEVICES=all", "ENV CUDA_VERSION=8.0"])
def test_only_a_job_that_asks_gets_the_gpu(client, given, asking):
    look = "ls /usr/lib/x86_64-linux-gnu/libcuda*"
    with base_with(client, asking) as base:
        runtime = open_runtime()
        image = runtime.store.find(base.name)
        for keeps in (False, True):
            runtime.run(image, Job("testing", ["true"], keeps_changes=keeps))
        assert not given.read_text()
        assert run_in(client, base.image, look).status == 0  # as any other container does
        job = Job("testing", ["sh", "-c", look], gpu=runtime.find_gpu(image))
        assert runtime.run(image, job).status == 0
        runtime.clean_up()


@pytest.mark.parametrize(
    ("engine", "template"),
    [("layers", TEMPLATE), ("dockerfile", "tests/released/v1/Dockerfile.j2")],
)
def test_no_step_of_a_build_gets_the_gpu(client, given, tmp_path, engine, template):
    with base_with(client, NVIDIAS) as base:
        project = SmallProject.create(tmp_path, {"apt": ["bash"]}, base=base, lean=True)
        (tmp_path / TEMPLATE).parent.mkdir()
        shutil.copy(ROOT / template, tmp_path / TEMPLATE)
        write_cell(project.matrix, *stored_locks(project.matrix, project.matrix.cells).values())
        built = project.build(client, "--no-gpu", f"--engine={engine}")
        assert not given.read_text()
        assert "NVIDIA_VISIBLE_DEVICES=all" in built.image.config["Env"]
        assert "void" not in json.dumps(built.image.config)


def test_no_step_of_a_plain_docker_build_gets_the_gpu(client, given, tmp_path):
    with base_with(client, NVIDIAS) as base:
        SmallProject.create(tmp_path, {"apt": ["bash"]}, base=base)
        (tmp_path / "images/fetch/install.sh").write_text("mkdir /build/root")
        image, _ = client.images.build(
            path=str(tmp_path / "images"), dockerfile=f"{CELL}/Dockerfile", network_mode="none"
        )
        assert not given.read_text()
        assert "NVIDIA_VISIBLE_DEVICES=all" in image.attrs["Config"]["Env"]


@pytest.mark.parametrize("other_engine", ["podman", "podman-rootless"], indirect=True)
def test_podman_has_no_gpu_or_one_by_cdi_or_a_broken_set_up(other_engine, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", other_engine.variables["DOCKER_HOST"])
    runtime = open_runtime()
    image = runtime.store.find(BOOTSTRAP_IMAGE)
    assert runtime.find_gpu(image) is None
    with other_engine.gpu():
        assert runtime.find_gpu(image).flag == "--device nvidia.com/gpu=all"
        offered = other_engine.namespace.folder / "cdi/gpu.json"
        sound = offered.read_text()
        for old, new in [("/dev/nvidiactl", "/dev/other"), ("/dev/null", "/dev/of-an-old-driver")]:
            offered.write_text(sound.replace(old, new))
            with pytest.raises(OutsideTrouble, match="cannot hand one over"):
                runtime.find_gpu(image)
