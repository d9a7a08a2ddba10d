from dataclasses import replace

import pytest

from jaxbake.errors import BadInput
from jaxbake.pins.reading import read_project
from jaxbake.pins.requirements import package_lines
from jaxbake.platforms import AMD64
from support.world import cell


def with_file(folder, content):
    folder.mkdir(exist_ok=True)
    (folder / "requirements.txt").write_bytes(content)
    return cell("12.8", folder, packages=["requirements.txt"])


def test_files_may_include_requirements_and_constraints(tmp_path):
    (tmp_path / "more.txt").write_text("optax")
    (tmp_path / "caps.txt").write_text("numpy<2")
    wanted = package_lines(with_file(tmp_path, b"-r more.txt\n--constraint=caps.txt"))
    assert [(line.text, line.installs) for _, line in wanted] == [
        ("optax", True),
        ("numpy<2", False),
    ]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b"--index-url https://me:secret@example.org", "--index-url is not supported"),
        (b"x @ https://me:secret@example.org/x.whl", "names an address"),
        (b"flax is nice", "line 2: 'flax is nice' is not a requirement"),
        (b"-r requirements.txt", "includes itself"),
        (b"-r absent.txt", "cannot read"),
        (b"-ihttps://me:secret@example.org", "-i is not supported"),
        (b"-r https://me:secret@example.org/r.txt", "not the path of a file"),
        (b"-r a\0b", "cannot read"),
        (b"-e .[dev]", "installs a folder"),
        (b"acme-1.0-py3-none-any.whl", "names an address"),
        (b"flax===new", "is not a requirement"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, complaint):
    with pytest.raises(BadInput, match=complaint) as raised:
        list(package_lines(with_file(tmp_path, b"optax\n" + line)))
    assert "secret" not in str(raised.value)


def test_packages_and_project_follow_includes_alike(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/caps.txt").write_text("numpy==1.26.4\n-r deeper.txt")
    (tmp_path / "sub/deeper.txt").write_text("scipy==1.12.0")
    asked = with_file(tmp_path, b"-c sub/caps.txt\nflax==0.10.2 \\\n --hash=sha256:00")
    expected = [("numpy==1.26.4", False), ("scipy==1.12.0", False), ("flax==0.10.2", True)]
    assert [(line.text, line.installs) for _, line in package_lines(asked)] == expected
    pins = read_project(replace(asked, project="requirements.txt")).on("3.12.1", AMD64).pins
    assert [(f"{pin.name}=={pin.version}", pin.installs) for pin in pins] == expected
