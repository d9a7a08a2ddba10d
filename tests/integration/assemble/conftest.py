import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from jaxbake.lock.model import Environment, Lock
from jaxbake.render.store import stored_locks, write_cell
from support.bases import CUDA_COMPAT, OwnBase, own_base
from support.internals import downloaded, new_cache
from support.leaks import SECRET, planted_secrets
from support.odd_wheels import odd_wheel, write_wheel
from support.small_project import SmallProject, default_lock

BASE_SETTINGS = [
    "USER 1000",
    "WORKDIR /srv",
    "EXPOSE 8888",
    "LABEL site=ours",
    "ENV FIRST=1 LD_LIBRARY_PATH=/elsewhere LAST=2",
    'ENTRYPOINT ["/bin/false"]',
]


@dataclass
class Odd:
    """A cell with an odd wheel, the real pip and a second environment, built once."""

    project: SmallProject
    lock: Lock
    base: OwnBase
    outputs: Path
    secrets: dict  # variables that the first build had
    image: dict | None = None

    def arguments(self, *more):
        return ["build", "--json", "--no-gpu", *more]

    def build(self, *more, project=None, **variables):
        run = (project or self.project).run(*self.arguments(*more), **variables)
        assert run.returncode == 0, run.stderr
        assert SECRET not in run.stdout + run.stderr
        [image] = json.loads(run.stdout)["images"]
        return image, run.stderr

    def copy(self, folder):
        return SmallProject(shutil.copytree(self.project.folder, folder))

    def new_cache(self, folder):
        """It holds the downloads and nothing else."""
        wheels = [wheel for each in self.lock.environments for wheel in each.wheels]
        return new_cache(folder, [*self.lock.python.packages, *wheels])


@pytest.fixture(scope="module")
def odd_base(docker_client, bootstrap):
    with own_base(docker_client, bootstrap, CUDA_COMPAT, changes=BASE_SETTINGS) as base:
        yield base


@pytest.fixture(scope="module")
def odd(odd_base, tmp_path_factory):
    project = SmallProject.create(tmp_path_factory.mktemp("odd"), {"name": "odd"}, base=odd_base)
    [lock] = stored_locks(project.matrix, project.matrix.cells).values()
    _, wheel = odd_wheel(project.folder / "wheels")
    _, torch = write_wheel(project.folder / "wheels", {"torch/__init__.py": ""}, "torch")
    [pip] = [wheel for wheel in default_lock().main.wheels if wheel.name == "pip"]
    wheels = (*(wheel for wheel in lock.main.wheels if wheel.name != "pip"), pip, wheel)
    changes = {"main": Environment(wheels=wheels), "torch": Environment(wheels=(wheel, torch))}
    lock = lock.model_copy(update=changes | {"torch_mode": "separate"})
    write_cell(project.matrix, lock)

    outputs = tmp_path_factory.mktemp("outputs")
    odd = Odd(project, lock, odd_base, outputs, planted_secrets(outputs / "docker"))
    downloaded([*lock.python.packages, pip])  # the planted proxy does not answer
    exports = [f"--output=oci:{outputs}/layout", f"--output=docker-archive:{outputs}/image.tar"]
    odd.image, _ = odd.build(*exports, **odd.secrets)
    return odd
