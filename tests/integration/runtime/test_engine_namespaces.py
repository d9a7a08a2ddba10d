"""The tests' other engines leave nothing on the machine, however their run ends."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import docker
import pytest

from support.engine_programs import docker_folders, podman_prefix
from support.namespace import wait_until
from support.small_project import ROOT

pytestmark = [pytest.mark.docker, pytest.mark.network, pytest.mark.exhaustive]


@pytest.mark.parametrize(
    ("engine", "fetch"), [("docker28-containerd", docker_folders), ("podman", podman_prefix)]
)
def test_a_killed_run_takes_its_engine_and_containers(docker_client, bootstrap, engine, fetch):
    fetch()
    command = [sys.executable, "-m", "support.start_engine", engine]
    sleeper = ["sleep", f"3600.{os.getpid()}"]

    def is_sleeping():
        found = subprocess.run(["pgrep", "--exact", "--full", " ".join(sleeper)])
        return found.returncode == 0

    with subprocess.Popen(command, cwd=ROOT / "tests", stdout=subprocess.PIPE, text=True) as run:
        try:
            host = run.stdout.readline().strip().removeprefix("export DOCKER_HOST=")
            with closing(docker.DockerClient(host, timeout=600)) as client:
                [loaded] = client.images.load(docker_client.api.get_image(bootstrap.id))
                client.containers.run(loaded.id, sleeper, detach=True, network_mode="none")
            wait_until(is_sleeping, run)
        finally:
            run.kill()
    socket = Path(host.removeprefix("unix://"))
    [folder] = [each for each in socket.parents if each.name.startswith("jaxbake-engine-")]
    wait_until(lambda: not folder.exists())
    assert not is_sleeping()
