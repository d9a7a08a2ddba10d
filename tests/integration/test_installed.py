"""jaxbake from its wheel, outside the checkout."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
import uv

from support.small_project import CELL, ROOT

pytestmark = pytest.mark.network


def test_the_wheel_carries_all_that_an_empty_folder_needs(tmp_path):
    building = [uv.find_uv_bin(), "build", "--wheel", "--python", sys.executable]
    subprocess.run([*building, "--out-dir", tmp_path / "dist", ROOT], check=True)
    [wheel] = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    assert [path.name for path in tmp_path.glob("site/*") if not path.suffix] == ["jaxbake"]
    empty = tmp_path / "empty"
    empty.mkdir()

    def jaxbake(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, "-m", "jaxbake", *arguments]
        return subprocess.run(command, cwd=empty, env=environment, capture_output=True, text=True)

    checked = jaxbake("lock", "--check")
    assert (checked.returncode, str(tmp_path / "site") in checked.stdout) == (0, True)
    [cell] = json.loads(jaxbake("plan", "--cuda", "12.3", "--json").stdout)["cells"]
    assert (cell["id"], cell["status"]) == (CELL, "ok")
    assert "jaxbake init" in jaxbake("lock").stderr
    assert list(empty.iterdir()) == []
    assert jaxbake("init").returncode == 0
    assert jaxbake("lock", "--check").stdout == f"{empty / 'images'} is up to date.\n"
