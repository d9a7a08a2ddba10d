"""jaxbake installed in each way, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
import uv

from support.github_runner import GithubRunner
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


@pytest.mark.exhaustive
@pytest.mark.parametrize("way", ["wheel", "sdist", "git", "clone", "editable", "tool", "by name"])
def test_ci_installs_the_jaxbake_that_wrote_it_when_its_origin_is_gone(tmp_path, way):
    clone, dist, venv = tmp_path / "clone", tmp_path / "dist", tmp_path / "venv"
    project = tmp_path / "project"
    project.mkdir()
    tools = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(venv / "bin")}
    environment = os.environ | tools | {"PYTHONPATH": ""}

    def run(*command, folder=tmp_path):
        subprocess.run(command, cwd=folder, env=environment, check=True)

    # The clone has no remote, and a change that is committed only where git must carry it.
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "__pycache__", "tests"))
    (clone / "builder/jaxbake/local_change.py").write_text(f"WAY = {way!r}\n")
    run("git", "init", "--quiet", folder=clone)
    run("git", "add", "." if way == "git" else "README.md", folder=clone)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    run("git", *identity, "commit", "--quiet", "--no-gpg-sign", "-m", "Start", folder=clone)
    program = uv.find_uv_bin()
    run(program, "build", "--python", sys.executable, "--out-dir", dist, clone)
    if way == "tool":
        run(program, "tool", "install", "--python", sys.executable, *dist.glob("*.whl"))
    else:
        source = {
            "wheel": [*dist.glob("*.whl")],
            "sdist": [*dist.glob("*.tar.gz")],
            "git": [f"git+{clone.as_uri()}"],
            "clone": [clone],
            "editable": ["--editable", clone],
            # As from a private index, which leaves no direct_url.json.
            "by name": ["--no-deps", "--no-index", "--find-links", dist, "jaxbake"],
        }[way]
        run(program, "venv", "--python", sys.executable, venv)
        if way == "by name":
            run(program, "pip", "install", "--python", venv, "-r", clone / "pyproject.toml")
        run(program, "pip", "install", "--python", venv, *source)
    run(venv / "bin/jaxbake", "init", folder=project)
    for origin in (clone, dist, venv):
        shutil.rmtree(origin)

    runner = GithubRunner(project, tmp_path / "runner")
    runner.job("images-cell.yaml", "verify", until="./.github/actions/jaxbake")
    runner.run("jaxbake lock --check")
    script = "from jaxbake.local_change import WAY; print(f'way={WAY}')"
    assert runner.run(f'python -c "{script}" >>"$GITHUB_OUTPUT"') == {"way": way}
