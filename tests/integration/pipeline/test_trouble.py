"""Each ends with one message and its exit code, and leaves nothing behind."""

import signal

import pytest

from jaxbake.cache.leases import gate, live_leases
from jaxbake.places import cache_dir
from jaxbake.runtime.docker.gpu import find_gpu_access
from support.images import daemon_contents
from support.registry import free_port
from support.small_project import CELL, SmallProject

pytestmark = [pytest.mark.docker, pytest.mark.network]


@pytest.fixture
def project(docker_client, bootstrap, tmp_path):
    def everything():
        containers = {container["Id"] for container in docker_client.api.containers(all=True)}
        with gate():  # other tests may be planning meanwhile
            scratch = {*cache_dir().glob("scratch/*")} - live_leases().keys()
            scratch = {folder for folder in scratch if any(folder.glob("tmp*"))}
        scratch |= {*cache_dir().glob("downloads/*.part")}
        return containers, daemon_contents(docker_client), scratch

    before = everything()
    yield SmallProject.create(tmp_path, {"name": "trouble"})
    after = everything()
    assert after[:2] == before[:2] and after[2] <= before[2]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_while_docker_builds(docker_client, project, stop):
    before = set(docker_client.api.images(quiet=True, all=True))
    with project.start("build", "--no-gpu", "--engine=dockerfile") as process:
        for line in process.stderr:
            if ("RUN sh" if stop == signal.SIGINT else "COPY verify") in line:
                process.send_signal(stop)
                break
        rest = process.communicate()[1]
    assert process.returncode == 130
    assert "Interrupted" in rest
    assert "Traceback" not in rest
    assert set(docker_client.api.images(quiet=True, all=True)) == before


@pytest.mark.parametrize("engine", ["layers", "dockerfile"])
def test_a_package_that_apt_does_not_know(docker_client, project, tmp_path_factory, engine):
    before = set(docker_client.api.images(quiet=True, all=True))
    project = SmallProject.create(tmp_path_factory.mktemp("apt"), {"apt": ["no-such-package"]})
    run = project.run("build", "--no-gpu", "--engine", engine)
    assert run.returncode == 2
    assert "apt finds no package no-such-package" in run.stderr
    assert set(docker_client.api.images(quiet=True, all=True)) == before


def test_require_gpu_stops_before_building(docker_client, bootstrap, project):
    if find_gpu_access(docker_client, bootstrap.id):
        pytest.skip("this machine has a GPU")
    run = project.run("build", "--require-gpu")
    assert run.returncode == 3
    assert "A GPU is required" in run.stderr
    assert "download" not in run.stderr.lower()


def test_no_network(project, tmp_path):
    dead = f"http://127.0.0.1:{free_port()}"
    proxies = dict.fromkeys(("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"), dead)
    run = project.run("build", "--no-gpu", JAXBAKE_CACHE=str(tmp_path / "cache"), **proxies)
    assert run.returncode == 3
    assert run.stderr.count("error:") == 1
    assert "Check the network" in run.stderr
    assert not list(tmp_path.glob("cache/downloads/*.part"))


@pytest.mark.parametrize("engine", ["layers", "dockerfile"])
def test_too_little_disk_is_found_before_downloading(project, engine):
    lock = project.folder / "images" / f"{CELL}-trouble" / "lock.json"
    lock.write_text(lock.read_text().replace('"size": ', '"size": 9000000'))
    run = project.run("build", "--no-gpu", "--engine", engine)
    assert run.returncode == 3
    assert "Free some space" in run.stderr
    assert "Downloading" not in run.stderr
