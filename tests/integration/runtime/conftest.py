"""A new runtime joins the contract by a row in RUNTIMES."""

import pytest

from jaxbake.progress import Progress
from jaxbake.runtime.choice import open_runtime
from jaxbake.runtime.docker.kinds import StoreKind


class Notes(Progress):
    def __init__(self):
        self.notes = []

    def note(self, text):
        self.notes.append(text)


def docker(progress, _):
    return open_runtime(progress)


def docker_sending_whole_images(progress, monkeypatch):
    """As with Podman. The classic image store reads the same archives."""
    monkeypatch.setattr("jaxbake.runtime.docker.store.store_kind", lambda _: StoreKind.PODMAN)
    return open_runtime(progress)


RUNTIMES = [docker, docker_sending_whole_images]


@pytest.fixture
def progress():
    return Notes()


@pytest.fixture(params=RUNTIMES)
def runtime(request, base, progress, monkeypatch):
    runtime = request.param(progress, monkeypatch)
    yield runtime
    runtime.clean_up()
    assert not progress.notes  # such as that of a load that was tried again


@pytest.fixture
def image(runtime, base):
    """A Debian or Ubuntu in the runtime's store."""
    return runtime.store.find(base.name)
