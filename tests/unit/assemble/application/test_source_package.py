import pytest

from jaxbake.assemble.application.package import find_package
from jaxbake.assemble.application.source import read_source_tree
from jaxbake.errors import BadInput
from jaxbake.matrix import Cell
from support.applications import HATCH_VCS, commit_all, write_files

PROJECT = '[project]\nname = "a"\nversion = "1"\n'
SETUP = "from setuptools import setup\nsetup()"


def package_of(folder, files=None):
    write_files(folder, files or {})
    return find_package(read_source_tree(Cell("12.3", source=".", folder=folder)))


def version_of(folder, files=None):
    return package_of(folder, files).variables.get("SETUPTOOLS_SCM_PRETEND_VERSION")


@pytest.mark.parametrize(
    "files",
    [
        {"train.py": ""},
        {"pyproject.toml": "[tool.ruff]", "setup.cfg": "[flake8]"},
        {"pyproject.toml": f"{PROJECT}[tool.uv]\npackage = false"},
        {"pyproject.toml": "[build-system]\nrequires = []\n[tool.poetry]\npackage-mode = false"},
        {"setup.py": SETUP, ".dockerignore": "setup.py"},
        {"setup.py": "def setup(): download()\nsetup()"},
    ],
)
def test_these_are_no_packages(tmp_path, files):
    assert package_of(tmp_path, files) is None


@pytest.mark.parametrize(
    ("files", "compiles"),
    [
        ({"setup.py": SETUP}, False),
        ({"pyproject.toml": HATCH_VCS, "examples/kernel.cu": ""}, False),
        ({"setup.py": SETUP, "a/fast.c": ""}, True),
        ({"pyproject.toml": '[build-system]\nrequires = ["scikit_build_core"]'}, True),
    ],
)
def test_only_a_package_that_compiles_gets_a_compiler(tmp_path, files, compiles):
    assert ("build-essential" in package_of(tmp_path, files).os_packages) == compiles


@pytest.mark.parametrize("text", ["[project", '[build-system]\nrequires = "hatchling"'])
def test_a_damaged_pyproject_is_named(tmp_path, text):
    with pytest.raises(BadInput, match=r"pyproject\.toml cannot be read"):
        package_of(tmp_path, {"pyproject.toml": text})


@pytest.mark.parametrize(
    ("tag", "exact", "later"),
    [
        ("v1.2.0", "1.2.0", "1.2.1.dev1+g"),
        ("v3.22.0.alpha2", "3.22.0a2", "3.22.0a3.dev1+g"),
        ("toy-v0.4", "0.4", "0.5.dev1+g"),
        ("2.0.dev0", "2.0.dev0", "2.0.dev1+g"),
    ],
)
def test_the_version_comes_from_the_last_tag_and_not_from_edits(tmp_path, tag, exact, later):
    commit_all(write_files(tmp_path, {"pyproject.toml": HATCH_VCS, "a.py": ""}), tag)
    assert version_of(tmp_path, {"a.py": "# edited"}) == exact
    commit_all(tmp_path)
    assert version_of(tmp_path).startswith(later)


def test_without_a_tag_the_projects_own_record_counts_if_it_has_one(tmp_path):
    assert version_of(tmp_path, {"pyproject.toml": HATCH_VCS}) == "0.0.0"
    assert version_of(tmp_path, {".git_archival.txt": "node: $Format:%H$"}) == "0.0.0"
    assert version_of(tmp_path, {"PKG-INFO": "Version: 5"}) is None
    assert version_of(tmp_path / "b", {"pyproject.toml": PROJECT}) is None
