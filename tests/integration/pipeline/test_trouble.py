"""Each ends with one message and its exit code, and leaves nothing behind."""

import signal
from pathlib import Path

import pytest

from jaxbake.owner import own_leases
from support.images import once_cancelled
from support.internals import new_cache
from support.registry import free_port
from support.small_project import CELL, SmallProject, default_lock

pytestmark = [pytest.mark.docker, pytest.mark.network]


@pytest.fixture
def project(base, tmp_path, monkeypatch):
    """With a base and a cache of its own, in which other builds leave nothing."""
    cache = tmp_path / "cache"
    monkeypatch.setenv("JAXBAKE_CACHE", new_cache(cache, default_lock().python.packages))
    before = base.contents()
    yield SmallProject.create(tmp_path, {"name": "trouble"}, base=base, lean=True)
    assert once_cancelled(base.client, base.contents()) == before
    assert not [*set(cache.glob("scratch/*")) - set(own_leases()), *cache.glob("downloads/*.part")]


@pytest.mark.exhaustive
@pytest.mark.usefixtures("prompt_daemon")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_while_docker_builds(project, stop):
    with project.start("build", "--no-gpu", "--engine=dockerfile") as process:
        for line in process.stderr:
            if ("RUN sh" if stop == signal.SIGINT else "COPY verify") in line:
                process.send_signal(stop)
                break
        rest = process.communicate()[1]
    assert process.returncode == 130
    assert "Interrupted" in rest
    assert "Traceback" not in rest
    if stop == signal.SIGTERM:  # Docker finishes a COPY, for which a stopping run may not wait
        project.run("verify", "no-such-image")


@pytest.mark.exhaustive
@pytest.mark.parametrize("engine", ["layers", "dockerfile"])
def test_a_package_that_apt_does_not_know(base, project, tmp_path, engine):
    project = SmallProject.create(tmp_path / "apt", {"apt": ["no-such-package"]}, base=base)
    run = project.run("build", "--no-gpu", "--engine", engine)
    assert run.returncode == 2
    assert "apt finds no package no-such-package" in run.stderr


@pytest.mark.skipif(
    Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists(), reason="this machine has a GPU"
)
def test_require_gpu_stops_before_building(project):
    run = project.run("build", "--require-gpu")
    assert run.returncode == 3
    assert "A GPU is required" in run.stderr
    assert "download" not in run.stderr.lower()


@pytest.mark.exhaustive
def test_no_network(project, tmp_path):
    dead = f"http://127.0.0.1:{free_port()}"
    proxies = dict.fromkeys(("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"), dead)
    run = project.run("build", "--no-gpu", JAXBAKE_CACHE=str(tmp_path / "empty"), **proxies)
    assert run.returncode == 3
    assert run.stderr.count("error:") == 1
    assert "Check the network" in run.stderr
    assert not list(tmp_path.glob("empty/downloads/*.part"))


@pytest.mark.parametrize(
    "engine", ["layers", pytest.param("dockerfile", marks=pytest.mark.exhaustive)]
)
def test_too_little_disk_is_found_before_downloading(project, engine):
    lock = project.folder / "images" / f"{CELL}-trouble" / "lock.json"
    lock.write_text(lock.read_text().replace('"size": ', '"size": 9000000'))
    run = project.run("build", "--no-gpu", "--engine", engine)
    assert run.returncode == 3
    assert "Free some space" in run.stderr
    assert "Downloading" not in run.stderr
