"""build_sources.py tells its failures apart by status. Shell scripts stand in for the programs."""

import json

import pytest

from fetch import build_sources

ARCHIVE = {"name": "ops", "version": "1.0", "sha256": "0" * 64, "source": "index"}
SOURCE = {"name": "ops", "version": "1.0", "commit": None, "archive": ARCHIVE, "tools": []}


@pytest.fixture
def stage(tmp_path, monkeypatch):
    """Its `bin` folder is all of PATH."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "variables.json").write_text(json.dumps({"PIP_CONSTRAINT": ""}))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(build_sources, "CELL", tmp_path)
    monkeypatch.setattr(build_sources, "WORK", tmp_path / "work")
    monkeypatch.setattr(build_sources, "become_nobody", lambda: None)
    monkeypatch.setattr(build_sources, "build_environment", lambda *_: tmp_path)
    monkeypatch.setitem(build_sources.locked, "pip", lambda python, _: [python])
    return tmp_path


def add_program(stage, name, status):
    (stage / "bin" / name).write_text(f"#!/bin/sh\nexit {status}\n")
    (stage / "bin" / name).chmod(0o755)


@pytest.mark.parametrize("has_apt", [False, True])
def test_a_tool_that_apt_cannot_provide_gives_71(stage, has_apt, capfd):
    if has_apt:
        add_program(stage, "apt-get", 100)
    with pytest.raises(SystemExit) as ended:
        build_sources.provide(["no-such-compiler"], "package")
    assert ended.value.code == 71
    assert "needs no-such-compiler" in capfd.readouterr().err


@pytest.mark.parametrize(("chown", "status"), [(0, 72), (2, 1)])
def test_only_the_build_itself_gives_72(stage, chown, status):
    add_program(stage, "chown", chown)
    add_program(stage, "python", 1)
    with pytest.raises(SystemExit) as ended:
        build_sources.build(stage, SOURCE, stage / "bin")
    assert ended.value.code == status
