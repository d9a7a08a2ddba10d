"""The first lines of docs/projects.md on made-up wheels: from a folder to its running script."""

import json
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from uuid import uuid4

import pytest

from support.checkouts import commit_all, git
from support.index import Index
from support.runtimes import ROOTLESS, SLOW_DOCKER, runtime_in_use
from support.small_project import ROOT, SmallProject
from support.world import fill_index

pytestmark = pytest.mark.network

TRAIN = """
import importlib.metadata, json, pathlib, model
pathlib.Path("checkpoint").write_text(json.load(open("configs/base.json")))
print(model.NAME, importlib.metadata.version("jax"))
"""
HARDWARE = ("--gpu", "H100", "--driver", "535.104.05")


@dataclass
class Desk:
    """A folder without a matrix. Someone's project lies elsewhere."""

    project: SmallProject
    repo: object
    index: Index
    flags: tuple
    built: object = None
    changes: str = ""  # that the build made in the project

    def run(self, *arguments, status=0):
        run = self.project.run(*arguments, **self.index.environment)
        assert run.returncode == status, run.stderr
        return run

    def build(self, repo, *arguments):
        return self.run("build", "--project", str(repo), *HARDWARE, *self.flags, *arguments)


def write_project(folder, name):
    (folder / "configs").mkdir(parents=True)
    files = {"train.py": TRAIN, "model.py": f"NAME = {name!r}\n", "configs/base.json": '"saved"'}
    files["unique"] = uuid4().hex  # else it is the image that a killed run has left, with its tags
    for path, text in (files | {"requirements.txt": "jax==0.6.2\n"}).items():
        (folder / path).write_text(text)
    commit_all(folder)
    return folder


@pytest.fixture(
    scope="module",
    params=[ROOTLESS, SLOW_DOCKER],
)
def desk(request, tmp_path_factory):
    base = request.getfixturevalue("built_base").name if request.param == "docker" else "bootstrap"
    top = tmp_path_factory.mktemp("quickstart")
    project = SmallProject.create(top / "desk")
    repository = project.matrix.repository
    (project.folder / "matrix.yaml").unlink()
    shutil.copy(ROOT / "matrix.yaml", project.folder / "package/shipped")
    flags = ("--runtime", request.param, "--base", base, "--repository", repository, "--no-gpu")
    with (
        runtime_in_use(request.param),
        pytest.MonkeyPatch.context() as patch,
        Index(top / "index") as index,
    ):
        patch.delenv("JAXBAKE_RUNTIME")  # later commands take the runtime of the build
        patch.setenv("JAXBAKE_STATE", str(top / "state"))
        fill_index(index)
        desk = Desk(project, write_project(top / "Tom's model", "first"), index, flags)
        desk.built = desk.build(desk.repo)
        desk.changes = git(desk.repo, "status", "--porcelain", "--ignored")
        yield desk
        listed = json.loads(desk.run("images", "--json", *flags[:2]).stdout)["images"]
        desk.run("images", *flags[:2], *(f"--remove={it['image_id']}" for it in listed))


def test_two_lines_run_the_projects_script_and_keep_what_it_writes(desk):
    assert desk.changes == ""
    assert desk.run("run", "--no-gpu", "--", "python", "train.py").stdout == "first 0.6.2\n"
    assert (desk.repo / "checkpoint").read_text() == "saved"
    git(desk.repo, "clean", "-dfx")


@pytest.mark.exhaustive
def test_the_image_needs_no_checkout(desk):
    moved = desk.repo.rename(desk.repo.with_name("moved"))
    try:
        assert desk.run("run", "--no-gpu", "--", "python", "model.py").stdout == ""
    finally:
        moved.rename(desk.repo)


@pytest.mark.exhaustive
def test_the_line_that_build_ends_with_works(desk):
    *start, _ = shlex.split(desk.built.stdout.splitlines()[-1])
    command = [*start, "print(open('/app/model.py').read())"]
    ran = subprocess.run(command, cwd=desk.project.folder, capture_output=True, text=True)
    assert "first" in ran.stdout, ran.stderr


def test_a_second_build_resolves_nothing(desk):
    desk.index.requests.clear()
    assert "Nothing has changed" in desk.build(desk.repo).stderr
    assert desk.index.requests == []


def test_images_verify_and_push_find_it(desk, shared_registry, name):
    [image] = json.loads(desk.run("images", "--json", *desk.flags[:2]).stdout)["images"]
    assert (image["id"], image["project"]) == ("cudaauto-tom-s-model", str(desk.repo))
    report = json.loads(desk.run("verify", "--no-gpu", "--json").stdout)
    assert report["fingerprint"] == image["fingerprint"]
    desk.run("push", "--repository", f"{shared_registry.host}/{name}")
    [tag] = shared_registry.tags(name)
    assert "-tom-s-model-" in tag


@pytest.mark.exhaustive
def test_another_folder_does_not_run_it_unasked(desk):
    (other := desk.project.folder / "other").mkdir()
    shutil.copytree(desk.project.folder / "package", other / "package")
    elsewhere, runtime = SmallProject(other), desk.flags[:2]
    assert "There is no build from this folder" in elsewhere.run("run", *runtime, "true").stderr
    assert elsewhere.run("run", "--project", str(desk.repo), "--no-gpu", "true").returncode == 0


@pytest.mark.exhaustive
def test_a_twin_with_the_same_pins_and_name_has_an_image_of_its_own(desk):
    twin = write_project(desk.repo.parent / "fork" / desk.repo.name, "second")
    desk.build(twin)
    show = ("--no-gpu", "--", "cat", "/app/model.py")
    assert "second" in desk.run("run", *show).stdout
    assert "first" in desk.run("run", "--project", str(desk.repo), *show).stdout
    listed = json.loads(desk.run("images", "--json", *desk.flags[:2]).stdout)["images"]
    assert [len(image["tags"]) for image in listed] == [1, 1]
