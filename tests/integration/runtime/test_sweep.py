"""The containers and images of a killed run go with the next, and those of a living run stay."""

import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from jaxbake.render.cell_files import BOOTSTRAP_IMAGE
from jaxbake.runtime.choice import open_runtime
from jaxbake.runtime.errors import BuildFailed
from jaxbake.runtime.model import DockerfileBuild
from support.images import once_cancelled

pytestmark = [pytest.mark.docker, pytest.mark.network, pytest.mark.usefixtures("prompt_daemon")]

RUN = """
import sys, threading
from jaxbake import owner
from jaxbake.progress import Progress
from jaxbake.runtime.choice import open_runtime
from jaxbake.runtime.model import DockerfileBuild, Job
class Steps(Progress):
    def detail(self, text):
        print(text, flush=True)
exec(sys.argv[2])
runtime = open_runtime(Steps())
base = runtime.store.find(sys.argv[1])
runtime.run(base.append((), {**base.config, "User": "0"}), Job("staging", ["true"]))
changed = runtime.run(base, Job("committing", ["touch", "/new"], keeps_changes=True)).image
threading.Thread(target=runtime.run, args=(changed, Job("waiting", ["sleep", "600"]))).start()
steps = b"ARG BASE\\nFROM $BASE AS one\\nENV A=1\\nFROM one\\nENV B=2\\nRUN sleep 600"
runtime.build(DockerfileBuild({"f": steps}, "f", changed, network=True))
"""
AS_BEFORE_A_RESTART = "owner._process_table = lambda: 'c' * 12"


def contents_of(client):
    images = {image["Id"] for image in client.api.images(all=True)}
    return {container["Id"] for container in client.api.containers(all=True)}, images


def eventually(is_so):
    for _ in range(600):
        if is_so():
            return True
        time.sleep(0.1)
    return False


@contextmanager
def running(base, setting=""):
    command = [sys.executable, "-c", RUN, base, setting]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
        try:
            assert any("RUN sleep" in line for line in run.stdout)
            yield
        finally:
            run.kill()


def check_sweep(client, base, contents, setting=""):
    def waiting():
        return [it for it in client.api.containers() if it["Id"] in contents()[0]]

    before = contents()
    with running(base, setting):
        assert eventually(lambda: any("jaxbake-" in it["Names"][0] for it in waiting()))
        containers, images = contents()
        assert len(images) >= len(before[1]) + 4
        open_runtime()
        assert contents()[0] >= containers
        assert contents()[1] == images
    open_runtime()
    assert once_cancelled(client, contents()) == before


def test_a_run_is_swept_only_once_it_has_died(base):
    check_sweep(base.client, base.name, base.contents)


@pytest.fixture
def client(other_engine, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", other_engine.variables["DOCKER_HOST"])
    return other_engine.client


@pytest.mark.exhaustive
def test_so_it_is_in_other_engines_and_after_a_restart(client):
    check_sweep(client, BOOTSTRAP_IMAGE, lambda: contents_of(client), AS_BEFORE_A_RESTART)


@pytest.mark.exhaustive
def test_a_dockerfile_leaves_one_image_or_none_in_other_engines(client):
    runtime, before = open_runtime(), contents_of(client)
    base, dangling = runtime.store.find(BOOTSTRAP_IMAGE), set(client.api.images(quiet=True))

    def build(step):
        steps = f"ARG BASE\nFROM $BASE AS a\nFROM a AS b\nCOPY f /\nRUN {step}\n"
        steps += "FROM a\nENV A=1\nCOPY --from=b /f /"
        return runtime.build(DockerfileBuild({"f": steps.encode()}, "f", base, network=True))

    with pytest.raises(BuildFailed) as failure:
        build("exit 72")
    assert (failure.value.status, contents_of(client)) == (72, before)
    built = runtime.store.load(build("touch /made"))
    runtime.clean_up()
    assert set(client.api.images(quiet=True)) == {*dangling, built.id}
    client.api.remove_image(built.id)
    assert contents_of(client) == before
