"""Folders for `source`, and a small project that has one."""

import json
import subprocess

from support.small_project import SmallProject

HATCH_VCS = """
[build-system]
requires = ["hatchling", "hatch-vcs"]
build-backend = "hatchling.build"
[project]
name = "Toy-Model"
dynamic = ["version"]
scripts = {toy = "toy_model:main"}
[tool.hatch.version]
source = "vcs"
[tool.hatch.build.hooks.vcs]
version-file = "toy_model/_version.py"
"""


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def git(folder, *words):
    who = ("-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false")
    command = ["git", "-C", folder, *who, *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def commit_all(folder, tag=None):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "A step")
    if tag:
        git(folder, "tag", tag)


class SmallApplication(SmallProject):
    @property
    def source(self):
        return self.folder / "code"

    def set_keys(self, **keys):
        """None takes a key away."""
        document = json.loads((self.folder / "matrix.yaml").read_text())
        entry = document["images"][0] | keys
        document["images"][0] = {key: value for key, value in entry.items() if value is not None}
        (self.folder / "matrix.yaml").write_text(json.dumps(document))

    def built(self, *arguments, status=0):
        run = self.run("build", "--json", "--no-gpu", *arguments)
        assert run.returncode == status, run.stderr
        return json.loads(run.stdout)["images"][0] | {"log": run.stderr}

    def output(self, *command, folder=None):
        """Of `jaxbake run` in that folder."""
        matrix = ("--matrix", str(self.folder / "matrix.yaml"))
        run = self.run("run", *matrix, "--no-gpu", "--", *command, cwd=folder)
        assert run.returncode == 0, run.stderr
        return run.stdout
