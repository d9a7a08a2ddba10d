"""A whole run, stopped in each long phase: asked to, it leaves nothing; killed, the next tidies."""

import shutil
import signal
import socket
import threading
from contextlib import suppress

import pytest

from support.images import once_cancelled
from support.internals import new_cache
from support.small_project import SmallProject, default_lock

pytestmark = [
    pytest.mark.docker,
    pytest.mark.network,
    pytest.mark.exhaustive,
    pytest.mark.usefixtures("prompt_daemon"),
]

STOPS = [signal.SIGTERM, signal.SIGKILL]


@pytest.fixture
def project(base, tmp_path, monkeypatch):
    project = SmallProject.create(tmp_path, {"name": "stopped"}, base=base, lean=True)
    cache = new_cache(tmp_path / "cache", default_lock().python.packages)
    monkeypatch.setenv("JAXBAKE_CACHE", cache)
    monkeypatch.setenv("JAXBAKE_STATE", str(tmp_path / "state"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return project


def stop_when(project, is_there, stop, *arguments, **variables):
    with project.start(*arguments, **variables) as process:
        try:
            while not is_there():
                assert process.poll() is None, process.stderr.read()
                threading.Event().wait(0.01)
            process.send_signal(stop)
            said = process.communicate(timeout=45)[1]  # each phase here would take far longer
        finally:
            process.kill()
    if stop == signal.SIGKILL:
        project.run("verify", "no-such-image")
    else:
        assert (process.returncode, "Traceback" in said) == (130, False), said
    hidden = [path for path in project.folder.rglob("*.part") if path.parent.name != "downloads"]
    assert not [*hidden, *project.folder.glob("cache/scratch/*")]


def runs(base, words):
    return lambda: any(words in it["Command"] for it in base.containers())


@pytest.mark.parametrize("stop", STOPS)
@pytest.mark.parametrize("phase", ["linking", "bytecode", "dockerfile"])
def test_while_the_image_is_built(project, base, phase, stop):
    before = base.contents()
    engine = "dockerfile" if phase == "dockerfile" else "layers"
    is_there = {
        "linking": lambda: any(project.folder.glob("cache/scratch/*/*/unpacked")),
        "bytecode": runs(base, "bytecode.py"),
        "dockerfile": runs(base, "install.sh"),
    }
    stop_when(project, is_there[phase], stop, "build", "--no-gpu", f"--engine={engine}")
    assert once_cancelled(base.client, base.contents()) == before


def test_while_the_image_is_verified_exported_or_pushed(project, base, registry):
    project.build(base.client, "--no-gpu")
    before, out = base.contents(), project.folder / "out"
    for stop in STOPS:
        arguments = ["build", "--no-gpu", f"--output=docker-archive:{out}/image.tar"]
        stop_when(project, lambda: any(out.glob("*.part")), stop, *arguments)
        image = next(tags[0] for id, tags in before[1].items() if id != base.image.id)
        stop_when(project, runs(base, "jaxbake-verify"), stop, "verify", "--no-gpu", image)
        arguments = ["push", image, f"--repository={registry.host}/stopped"]
        stop_when(project, base.containers, stop, *arguments)  # while its packages are listed
        assert base.contents() == before


@pytest.mark.parametrize("stop", STOPS)
@pytest.mark.parametrize("command", [("build", "--no-gpu"), ("lock", "--upgrade")])
def test_while_a_server_is_silent(project, base, command, stop):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address, callers = f"http://127.0.0.1:{server.getsockname()[1]}", []

        def has_called():
            with suppress(BlockingIOError):
                callers.append(server.accept()[0])
            return callers

        shutil.rmtree(project.folder / "cache/downloads")
        sources = {"CONDA_CHANNEL_ALIAS": address, "PIP_INDEX_URL": f"{address}/simple"}
        stop_when(project, has_called, stop, *command, **sources)
        callers[0].close()
    assert not base.containers()
