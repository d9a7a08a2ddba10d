"""Planning and locking a cell that flags describe."""

import json
import shlex
import shutil

import pytest

from jaxbake.matrix.flags import CellFlags
from jaxbake.pipeline.history import remember_build
from jaxbake.pipeline.standalone import standalone_matrix
from jaxbake.progress import Progress
from support import shelf
from support.checkouts import commit_all, git

jaxbake = shelf.jaxbake
PROJECT = ("--project", "repo", "--gpu", "H100", "--driver", "535.104.05")


class Notes(Progress):
    text = ""

    def note(self, text):
        self.text += text


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXBAKE_STATE", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture
def repo(tmp_path):
    (folder := tmp_path / "repo").mkdir()
    (folder / "requirements.txt").write_text("jax>=0.6,<0.7\n")
    return folder


def cell_and_notes(project, **flags):
    notes = Notes()
    [cell] = standalone_matrix(CellFlags(project=str(project), **flags), notes).cells
    return cell, notes.text


def test_a_new_cell_ignores_the_matrix_and_plan_writes_nothing(jaxbake, index, tmp_path, state):
    (tmp_path / "matrix.yaml").write_text("another program's: [")
    run = jaxbake("plan", "--new", "--cuda", "12.9", "--jax", "0.7.0", "--gpu", "V100", "--json")
    [cell] = json.loads(run.stdout)["cells"]
    assert (cell["id"], cell["status"], state.exists()) == ("cuda12.9-jax0.7.0", "ok", False)
    assert cell["packages"]["nvidia-cudnn-cu12"].startswith("9.10.")


def test_the_lock_is_kept_outside_the_project_and_found_again(jaxbake, index, repo, state):
    (repo / "templates").mkdir()
    (repo / "templates/Dockerfile.j2").write_text("{{ the project's own }}")
    commit_all(repo, "2099-01-01T12:00:00Z")
    run = jaxbake("lock", *PROJECT)
    assert run.stdout == "cudaauto-repo: locked\n", run.stderr
    assert git(repo, "status", "--porcelain", "--ignored") == ""
    [lock] = state.glob("cells/*/images/cudaauto-repo/lock.json")
    assert str(repo.parent) not in lock.read_text()

    index.requests.clear()
    respelled = ("--driver", "535.104.05", "--gpu", "h100", "--project", f"{repo}/")
    assert jaxbake("lock", *respelled).stdout == "cudaauto-repo: unchanged\n"
    assert index.requests == []


def test_a_refusal_ends_in_a_line_that_works(jaxbake, index):
    flags = ("--new", "--cuda", "12.9", "--cudnn", "9.11", "--jax", "0.7.0", "--gpu", "V100")
    run = jaxbake("plan", *flags)
    assert (run.returncode, "matrix.yaml" in run.stdout + run.stderr) == (1, False)
    _, *line = shlex.split(run.stdout.splitlines()[-1])
    assert line == ["plan", *(word.replace("9.11", "9.10") for word in flags)]
    assert jaxbake(*line).returncode == 0


def test_a_project_without_a_lock_has_the_day_of_its_last_commit(repo):
    commit_all(repo, "2024-01-31T12:00:00Z")
    first, notes = cell_and_notes(repo)
    assert (first.as_of, "last commit, 2024-01-31" in notes) == ("2024-01-31", True)
    assert cell_and_notes(repo, as_of="2023-05-01")[0].as_of == "2023-05-01"
    assert cell_and_notes(repo, as_of="none")[0].as_of is None

    commit_all(repo, "2024-03-01T12:00:00Z")
    later, _ = cell_and_notes(repo)
    assert (later.as_of, later.folder) == ("2024-03-01", first.folder)


def test_a_folder_in_a_checkout_has_the_day_of_its_own_last_commit(repo, tmp_path):
    commit_all(tmp_path, "2024-01-31T12:00:00Z")
    (tmp_path / "other.txt").touch()
    commit_all(tmp_path, "2025-01-01T12:00:00Z")
    assert cell_and_notes(repo)[0].as_of == "2024-01-31"
    cell, notes = cell_and_notes(shutil.copytree(repo, tmp_path / "untracked"))
    assert (cell.as_of, "git has no commit of it" in notes) == (None, True)


def test_without_git_it_gets_the_newest_releases_and_is_told(repo, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(repo.parent))
    cell, notes = cell_and_notes(repo)
    assert (cell.as_of, "no git checkout" in notes, "--as-of" in notes) == (None, True, True)
    commit_all(repo)
    monkeypatch.setenv("PATH", "")
    assert "git is not installed" in cell_and_notes(repo)[1]


def test_a_project_with_a_lock_needs_no_date(repo):
    package = 'name = "repo"\nversion = "1.0"\nsource = { virtual = "." }'
    (repo / "uv.lock").write_text(f"version = 1\n[[package]]\n{package}\n")
    commit_all(repo)
    cell, notes = cell_and_notes(repo)
    assert (cell.as_of, notes) == (None, "")


def test_two_folders_of_one_name_keep_names_of_their_own(repo, tmp_path):
    def built(folder):
        matrix = standalone_matrix(CellFlags(project=str(folder)), Progress())
        remember_build(matrix, matrix.cells[0], "rootless", "sha256:0")
        return matrix.cells[0].name

    twin = shutil.copytree(repo, tmp_path / "fork/repo")
    names = [built(folder) for folder in (repo, twin, repo, twin)]
    assert (names[0], names[1][:5], names[2:]) == ("repo", "repo-", names[:2])
    shutil.rmtree(repo)
    assert built(twin) == names[1]
    assert built(shutil.copytree(twin, tmp_path / "again/repo")) == "repo"
