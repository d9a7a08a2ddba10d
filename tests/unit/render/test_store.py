import errno
import shutil
from pathlib import Path

import pytest
from pydantic import ValidationError

from jaxbake.errors import BadInput
from jaxbake.lock.model import Lock
from jaxbake.matrix import load_matrix
from jaxbake.render.cell_files import cell_files
from jaxbake.render.store import find_drift, find_orphans, remove_orphan, write_cell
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


def test_a_windows_checkout_is_no_drift(matrix):
    for path, content in contents(matrix.images_dir).items():
        path.write_bytes(content.replace(b"\n", b"\r\n"))
    assert find_drift(matrix, matrix.cells) == []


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
