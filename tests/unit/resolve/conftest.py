import shutil

import pytest

from jaxbake.resolve.plan import plan_cell
from jaxbake.resolve.session import open_session
from support.index import Index
from support.world import cell, fill_index, isolate, make_channel


@pytest.fixture(scope="session")
def stock(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("stock")) as index:
        fill_index(index)
        index.add("layers", "1.0", ["jax>=0.4.26"])
        index.add("layers", "2.0", ["jax>=0.7"])
        index.add("trainer", "1.0", ["layers>=2"])
        index.add("ancient", "1.0", ["jax<0.4.27"])
        index.add("triton", "2.1.0")
        index.add("modern", "1.0", python=">=3.13")
    return index.folder


def _use(index, monkeypatch, folder):
    isolate(monkeypatch, folder / "home")
    for name, value in index.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", make_channel(folder / "conda"))


@pytest.fixture
def index(stock, tmp_path, monkeypatch):
    """The made-up index, as a copy that the test may change."""
    with Index(shutil.copytree(stock, tmp_path / "index")) as index:
        _use(index, monkeypatch, tmp_path)
        yield index


@pytest.fixture(scope="module")
def session(stock, tmp_path_factory):
    """One session on the made-up index, so that a module's tests share what it has resolved."""
    with Index(stock) as index, pytest.MonkeyPatch.context() as monkeypatch:
        _use(index, monkeypatch, tmp_path_factory.mktemp("world"))
        with open_session() as session:
            yield session


@pytest.fixture(scope="module")
def plan(session):
    return lambda cuda, **keys: plan_cell(session, cell(cuda, **keys))
