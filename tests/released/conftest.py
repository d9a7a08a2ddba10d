import os
import pkgutil
import shutil
import signal
import subprocess
import tomllib

import pytest

from released.contract import ROOT, V1
from released.stand_in_registry import NAME, StandInRegistry
from support.registry_front import serving
from support.world import isolate


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A copy of the released project and state, where every index and daemon answers 404."""
    isolate(monkeypatch, tmp_path / "home")
    for name in ("GITHUB", "SIGNING_KEY", "TRACEBACK"):
        monkeypatch.delenv(f"JAXBAKE_{name}", raising=False)
    monkeypatch.delenv("REGISTRY_AUTH_FILE", raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", os.fspath(tmp_path / "docker"))
    monkeypatch.setenv("JAXBAKE_STATE", str(shutil.copytree(V1 / "state", tmp_path / "state")))
    monkeypatch.chdir(shutil.copytree(V1 / "project", tmp_path / "project"))
    with serving(lambda _: (404, {}, b"")) as nowhere:
        for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "CONDA_CHANNEL_ALIAS"):
            monkeypatch.setenv(name, f"http://{nowhere.host}")
        monkeypatch.setenv("DOCKER_HOST", f"tcp://{nowhere.host}")
        yield tmp_path / "project"


@pytest.fixture
def main():
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    handler = signal.getsignal(signal.SIGTERM)
    yield pkgutil.resolve_name(scripts["jaxbake"])
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def jaxbake(main, capsys):
    def run(*arguments, exit_code=0):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        done = subprocess.CompletedProcess(arguments, ending.value.code, *capsys.readouterr())
        assert done.returncode == exit_code, done.stderr
        return done

    return run


@pytest.fixture
def registry():
    """Holds what the release pushed, attested and promoted."""
    contents = StandInRegistry(V1 / "registry")
    with serving(contents) as server:
        contents.repository = f"{server.host}/{NAME}"
        yield contents
