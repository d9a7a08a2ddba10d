import pytest

from support.index import Index
from support.world import isolate


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path / "home")
    return tmp_path / "home"


@pytest.fixture
def index(home, tmp_path, monkeypatch):
    with Index(tmp_path / "index") as index:
        for name, value in index.environment.items():
            monkeypatch.setenv(name, value)
        yield index
