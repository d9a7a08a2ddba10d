"""Which builds a command in a folder means, and where `run` starts."""

import itertools
import os
import shlex
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from jaxbake.matrix import Cell, Selectors, load_matrix
from jaxbake.matrix.flags import CellFlags
from jaxbake.pipeline.history import remember_build
from jaxbake.pipeline.last_builds import builds_from_elsewhere, last_builds
from jaxbake.pipeline.standalone import standalone_matrix
from jaxbake.pipeline.workdir import other_workdir
from jaxbake.progress import Progress


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Records a build from a folder, of a project or of the cell that other flags give."""
    monkeypatch.setenv("JAXBAKE_STATE", str(tmp_path / "state"))
    clock = itertools.count(1)
    for name in ("a/deep", "a/nested/.git", "b", "desk"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name.partition("/")[0] / "requirements.txt").write_text("jax\n")

    def record(folder, project=None, runtime="docker", **flags):
        monkeypatch.chdir(tmp_path / folder)
        if project or flags:
            flags = CellFlags(project=project and str(tmp_path / project), **flags)
            matrix = standalone_matrix(flags, Progress())
        else:
            Path("matrix.yaml").write_text("images:\n- {cuda: 12.3}\n")
            matrix = load_matrix(Path("matrix.yaml"))
        remember_build(matrix, matrix.cells[0], runtime, "sha256:0")
        # Some file systems count time in coarse steps.
        os.utime(max(tmp_path.glob("state/history/*"), key=os.path.getmtime), (0, next(clock)))

    return record


@pytest.fixture
def found(tmp_path, monkeypatch):
    def ids(folder, selectors=None, runtime=None, look=last_builds):
        monkeypatch.chdir(tmp_path / folder)
        return [it.cell.id for it in look(selectors or Selectors(), runtime)]

    return ids


def test_a_folder_has_the_builds_that_were_started_in_it(build, found):
    build("desk", "a")
    build("desk")
    build("desk", cuda="12.6", runtime="rootless")
    build(".", "b")
    assert found("desk") == ["cuda12.6", "cuda12.3", "cudaauto-a"]
    assert found("desk", runtime="docker") == ["cuda12.3", "cudaauto-a"]
    assert found("desk", Selectors(cuda="12.3")) == ["cuda12.3"]
    assert found("desk", CellFlags()) == ["cuda12.6", "cudaauto-a"]
    build("desk", "a")
    assert found("desk") == ["cudaauto-a", "cuda12.6", "cuda12.3"]


def test_a_project_has_its_builds_in_its_own_folders_and_no_other_has_them(build, found):
    build(".", "a")
    assert found("a") == found("a/deep") == ["cudaauto-a"]
    assert found("b") == found("a/nested") == found("b", look=builds_from_elsewhere) == []


def test_from_elsewhere_a_project_has_to_be_named(build, found):
    build("desk", "a", cuda="12.6")
    build("desk", cuda="12.6")
    assert found("b", CellFlags(project="../a")) == ["cuda12.6-a"]
    assert found("b", Selectors(id="*-a"), look=builds_from_elsewhere) == ["cuda12.6-a"]
    assert found("b", Selectors(cuda="12.6"), look=builds_from_elsewhere) == ["cuda12.6"]


def test_a_damaged_record_or_a_matrix_that_is_gone_hides_no_other_build(build, found, tmp_path):
    build("desk", "a")
    build("desk")
    (tmp_path / "desk/matrix.yaml").unlink()
    (tmp_path / "state/history/cut.json").write_text('{"version": 1, "fol')
    assert found("desk") == ["cudaauto-a"]


@pytest.mark.parametrize(
    ("command", "keys", "start"),
    [
        ("python train.py --data mine.csv", {}, "project"),
        ("sh -c 'python train.py | tee log'", {}, "project"),
        ("python -m train", {}, "project"),
        ("pytest tests::test_one", {}, "project"),
        ("python own.py --like train.py", {}, None),
        ("python -c 'import tests'", {}, None),
        ("python absent.py", {}, None),
        ("bash", {}, None),
        ("", {}, None),
        ("", {"workdir": "/app"}, "/app"),
        ("python train.py", {"workdir": "/app"}, "/app"),
        ("python train.py", {"setup": ("make",)}, None),
        ("python train.py", {"source": "moved"}, None),
        ("python train.py", None, None),
        ("python own.py", None, None),
        ("python train.py", {"source": None}, None),
    ],
)
def test_a_command_starts_where_its_files_are(tmp_path, monkeypatch, command, keys, start):
    (tmp_path / "project/tests").mkdir(parents=True)
    for name in ("project/train.py", "own.py", "mine.csv"):
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    cell = None if keys is None else replace(Cell("12.3", source="project"), **keys)
    image = SimpleNamespace(config={"WorkingDir": "/app"})
    wanted = tmp_path / start if start == "project" else start
    assert other_workdir(image, cell, shlex.split(command)) == wanted
