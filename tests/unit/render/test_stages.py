import shutil

import pytest

from jaxbake.render import stages
from jaxbake.render.cell_files import TEMPLATE, cell_files
from jaxbake.render.stages import later_stages_checksum, system_steps, without_gpu
from support.small_project import ROOT, default_lock


def instructions(dockerfile):
    return [line for line in dockerfile.splitlines() if not line.startswith(b"#")]


def steps_in(project):
    return system_steps(cell_files(default_lock(), project)["Dockerfile"], default_lock())


def test_the_shipped_template_is_the_one_that_the_layers_engine_knows():
    """If this fails, teach the engine the change, and then give stages.py the new checksum."""
    assert later_stages_checksum(default_lock()) == stages._KNOWN_STAGES


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ("\nFROM system\n", "\n\n# A remark.\nFROM system\n", "base"),
        ("\n", "\r\n", "base"),
        (" AS system\n", " AS system\nRUN touch /site\n", "steps"),
        ("FROM ${BASE}", "FROM other", "steps"),
        ("install.sh\n", "install.sh\nRUN touch /build/root/more\n", "edited"),
        ('CMD ["python"]', 'CMD ["bash"]', "edited"),
        ("cuda,cpu", "cuda", "edited"),
        ("/build/root /\n", "/build/root /\nUSER 1000\n", "edited"),
        ("AS fetch", "AS other", "edited"),
    ],
)
def test_an_edit_counts_by_its_stage(old, new, verdict):
    dockerfile = cell_files(default_lock(), ROOT)["Dockerfile"].decode()
    assert old in dockerfile
    steps = system_steps(dockerfile.replace(old, new).encode(), default_lock())
    assert ("edited" if steps is None else "steps" if steps else "base") == verdict


@pytest.mark.parametrize(
    ("old", "new", "has_steps"),
    [
        ("install.sh\n", "install.sh && true\n", None),
        (" AS system\n", " AS system\nRUN :\n", True),
        ("install.sh\n", "install.sh\n{# A remark. #}\n", False),
        ("install.sh\n", "install.sh\n{% if lock.name == 'x' %}\nRUN :\n{% endif %}\n", False),
    ],
)
def test_in_a_clone_an_edit_of_the_shipped_template_counts_too(
    old, new, has_steps, tmp_path, monkeypatch
):
    (tmp_path / TEMPLATE).parent.mkdir()
    (tmp_path / TEMPLATE).write_text((ROOT / TEMPLATE).read_text().replace(old, new))
    monkeypatch.setattr(stages, "shipped_dir", lambda: tmp_path)
    steps = steps_in(tmp_path)
    assert (None if steps is None else bool(steps)) is has_steps


def test_a_projects_copy_of_the_first_template_keeps_the_engine(tmp_path):
    (tmp_path / TEMPLATE).parent.mkdir()
    shutil.copy(ROOT / "tests/released/v1/Dockerfile.j2", tmp_path / TEMPLATE)
    first, shipped = (cell_files(default_lock(), it)["Dockerfile"] for it in (tmp_path, ROOT))
    assert instructions(without_gpu(first)) == instructions(shipped) != instructions(first)
    assert steps_in(tmp_path) == []


def test_the_gpu_is_kept_from_a_users_steps_only_where_the_last_stage_gives_it_back():
    shipped = cell_files(default_lock(), ROOT)["Dockerfile"]
    assert without_gpu(shipped) == shipped
    early = shipped.replace(b" AS system\n", b" AS system\nRUN :\n")
    assert b" AS system\nENV NVIDIA_VISIBLE_DEVICES=void\nRUN :\n" in without_gpu(early)
    own = b"ARG BASE\nFROM ${BASE} AS system\nRUN :\n"
    assert without_gpu(own) == own
