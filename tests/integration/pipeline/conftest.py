import json
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from jaxbake.runtime.docker.store import Image, get_image
from support.images import remove_image
from support.small_project import SmallProject


@dataclass
class Built:
    project: SmallProject
    document: dict
    log: str
    image: Image
    new_images: set


@pytest.fixture(scope="session")
def building(docker_client, bootstrap):
    """Builds a project's one good cell, and removes the image afterwards."""

    @contextmanager
    def build(project, *arguments, exit_code=0, **variables):
        before = set(docker_client.api.images(quiet=True))
        run = project.run("build", "--json", *arguments, **variables)
        assert run.returncode == exit_code, run.stderr
        document = json.loads(run.stdout)
        [image_id] = [image["image_id"] for image in document["images"] if image["image_id"]]
        new = set(docker_client.api.images(quiet=True)) - before
        try:
            yield Built(project, document, run.stderr, get_image(docker_client, image_id), new)
        finally:
            remove_image(docker_client, image_id)

    return build


# Builds are reproducible, so other tests make this very image: it must not outlive its module.
@pytest.fixture(scope="module")
def built(building, tmp_path_factory):
    project = SmallProject.create(tmp_path_factory.mktemp("project"))
    secret = "http://user:proxy-secret@127.0.0.1:9"
    with building(project, "--no-gpu", FTP_PROXY=secret, PIP_PASSWORD="proxy-secret") as result:
        yield result
