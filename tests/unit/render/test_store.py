import errno
import shutil
import subprocess
from pathlib import Path

import pytest
from pydantic import ValidationError

from jaxbake.errors import BadInput
from jaxbake.lock.model import Lock
from jaxbake.matrix import load_matrix
from jaxbake.render.cell_files import cell_files, recipe_checksum
from jaxbake.render.store import find_drift, find_orphans, remove_orphan, stored_locks, write_cell
from support.small_project import CELL, ROOT, SmallProject, default_lock


@pytest.fixture
def matrix(tmp_path):
    return SmallProject.create(tmp_path).matrix


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_committed_images_folder_is_current():
    matrix = load_matrix(ROOT / "matrix.yaml")
    assert find_drift(matrix, matrix.cells) == []
    assert find_orphans(matrix) == []


def test_committed_locks_hold_no_address():
    files = [*ROOT.glob("images/cuda*/lock.json"), *ROOT.glob("images/cuda*/*.txt")]
    assert files
    assert [file for file in files if "://" in file.read_text()] == []


def test_writing_again_touches_nothing(tmp_path):
    matrix = load_matrix(Path(shutil.copy(ROOT / "matrix.yaml", tmp_path)))
    assert write_cell(matrix, default_lock())
    times = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert not write_cell(matrix, default_lock())
    assert times == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}


@pytest.mark.parametrize(
    ("file", "content", "named"),
    [
        (f"{CELL}/Dockerfile", "FROM scratch\n", "Dockerfile"),
        (f"{CELL}/requirements.txt", None, "requirements.txt"),
        (f"{CELL}/lock.json", None, "not locked"),
        (f"{CELL}/lock.json", "<<<<<<< HEAD\n", "lock.json"),
        ("verify/__main__.py", "", "verify/__main__.py"),
    ],
)
def test_drift_names_the_file(matrix, file, content, named):
    assert find_drift(matrix, matrix.cells) == []
    path = matrix.images_dir / file
    path.unlink() if content is None else path.write_text(content)
    [line] = find_drift(matrix, matrix.cells)
    assert named in line


def test_a_changed_cell_is_drift(matrix):
    matrix.path.write_text(matrix.path.read_text().replace("A100", "H100"))
    changed = load_matrix(matrix.path)
    assert find_drift(changed, changed.cells) == [
        f"{CELL}: the cell has changed since it was locked"
    ]


def windows_clone(project, target):
    (project / "README").write_text("A project.\n")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run([*git, *command], cwd=project, check=True, capture_output=True)
    clone = [*git, "clone", "-c", "core.autocrlf=true", project, target]
    subprocess.run(clone, check=True, capture_output=True)
    assert b"\r\n" in (target / "README").read_bytes()
    return load_matrix(target / "matrix.yaml")


def by_name(folder):
    return {path.relative_to(folder): content for path, content in contents(folder).items()}


def test_a_clone_with_autocrlf_has_the_same_images_folder(matrix, tmp_path_factory):
    clone = windows_clone(matrix.path.parent, tmp_path_factory.mktemp("clone"))
    assert by_name(clone.images_dir) == by_name(matrix.images_dir)
    assert find_drift(clone, clone.cells) == []


def test_such_a_clone_of_an_older_project_is_drift_and_is_repaired(matrix, tmp_path_factory):
    clean = by_name(matrix.images_dir)
    (matrix.images_dir / ".gitattributes").unlink()
    clone = windows_clone(matrix.path.parent, tmp_path_factory.mktemp("clone"))
    *converted, attributes = find_drift(clone, clone.cells)
    assert all("Windows line ends" in line for line in converted)
    assert "fetch/install.sh" in converted[-1]
    assert attributes.startswith(".gitattributes: missing")
    for lock in stored_locks(clone, clone.cells).values():
        assert write_cell(clone, lock)
    assert by_name(clone.images_dir) == clean


def test_the_users_own_attributes_stay_and_win(matrix):
    path, own = matrix.images_dir / ".gitattributes", b"*.png filter=lfs -text\r\n"
    path.write_bytes(own)
    write_cell(matrix, default_lock())
    written = path.read_bytes()
    assert written.endswith(b"eol=lf\n" + own)
    write_cell(matrix, default_lock())
    assert path.read_bytes() == written


def test_jaxbakes_own_line_ends_do_not_reach_a_recipe(tmp_path, monkeypatch):
    recipe = recipe_checksum(default_lock(), tmp_path)
    for folder in ("images/fetch", "images/verify", "templates"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for path, content in contents(tmp_path).items():
        path.write_bytes(content.replace(b"\n", b"\r\n"))
    monkeypatch.setattr("jaxbake.render.cell_files.shipped_dir", lambda: tmp_path)
    assert recipe_checksum(default_lock(), tmp_path) == recipe


def test_pruning_an_orphan_keeps_the_users_own_files(matrix):
    orphan = Path(shutil.copytree(matrix.images_dir / CELL, matrix.images_dir / "cuda9.0"))
    (orphan / "notes.md").write_text("mine")
    (matrix.images_dir / "logos").mkdir()
    assert find_orphans(matrix) == [orphan]
    remove_orphan(orphan)
    assert [path.name for path in orphan.iterdir()] == ["notes.md"]
    assert find_orphans(matrix) == []


@pytest.mark.parametrize("cell_id", [CELL, "new-cell"])
def test_a_full_disk_leaves_the_folder_as_it_was(matrix, monkeypatch, cell_id):
    before, write = contents(matrix.images_dir), Path.write_bytes

    def fill_up(path, content):
        if b"--hash" in content:
            write(path, content[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(OSError, match="No space"):
        write_cell(matrix, default_lock().model_copy(update={"id": cell_id}))
    assert contents(matrix.images_dir) == before
    assert not (matrix.images_dir / "new-cell").exists()


def test_a_projects_own_template_is_used_and_its_mistakes_are_named(tmp_path):
    template = tmp_path / "templates/Dockerfile.j2"
    template.parent.mkdir()
    template.write_text("FROM {{ base }}\n")
    assert cell_files(default_lock(), tmp_path)["Dockerfile"].startswith(b"FROM nvidia/cuda:12.3")
    template.write_text("FROM {{ base }}\r\n", "utf-16")
    assert cell_files(default_lock(), tmp_path)["Dockerfile"].startswith(b"FROM nvidia/cuda:12.3")
    template.write_bytes(b"\x7fELF\x00\xff")
    with pytest.raises(BadInput, match="binary"):
        cell_files(default_lock(), tmp_path)
    template.write_text("FROM x\n{% if %}\n")
    with pytest.raises(BadInput, match=r"Dockerfile.j2:2"):
        cell_files(default_lock(), tmp_path)


@pytest.mark.parametrize("text", ["x\nRUN id", "x\n", "x; id", "$(id)", "--index-url=x", '"'])
@pytest.mark.parametrize("field", ["id", "name", "apt", "base", "wheel"])
def test_no_text_in_a_lock_becomes_an_instruction(field, text):
    document = default_lock().model_dump(mode="json")
    if field == "wheel":
        document["main"]["wheels"][0]["name"] = text
    else:
        document[field] = {"apt": [text], "base": {"reference": text}}.get(field, text)
    with pytest.raises(ValidationError):
        Lock.model_validate(document)
