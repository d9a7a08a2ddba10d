import io

import pytest

from jaxbake.sources.source_metadata import read_source_metadata
from support.sdists import make_sdist


@pytest.mark.parametrize(
    ("files", "requires", "tools"),
    [
        (
            {"x.egg-info/requires.txt": "a>1\n\n[gpu:os_name=='posix']\nb\n"},
            ["a>1", "b; (os_name=='posix') and extra == \"gpu\""],
            ["setuptools", "wheel"],
        ),
        (
            {"pyproject.toml": "project.dependencies = ['a']\nbuild-system.requires = ['flit']"},
            ["a"],
            ["flit"],
        ),
        (
            {"setup.py": "R = ['a']\nsetup(install_requires=R, setup_requires=['t'], x=f())"},
            ["a"],
            ["setuptools", "wheel", "t"],
        ),
        (
            {"setup.cfg": "[options]\ninstall_requires =\n  a\n  b\n", "setup.py": "print 2"},
            ["a", "b"],
            ["setuptools", "wheel"],
        ),
    ],
)
def test_requirements_are_read_from_wherever_they_stand(tmp_path, files, requires, tools):
    archive = make_sdist(tmp_path, "x", "1", files | {"src/kernel.cu": ""})
    statement = read_source_metadata(io.BytesIO(archive.read_bytes()))
    assert (statement["requires"], statement["build_requires"]) == (requires, tools)
    assert statement["compiles"]
