import json
import os
import shutil
from pathlib import Path

import pytest

from jaxbake.build import get_image
from support.images import daemon_contents
from support.registry import free_port

pytestmark = [pytest.mark.docker, pytest.mark.network]


@pytest.fixture(autouse=True)
def only_its_own_tags_afterwards(docker_client, built):
    yield
    for tag in set(get_image(docker_client, built.image.id).tags) - set(built.image.tags):
        docker_client.api.remove_image(tag)


@pytest.fixture
def state(built, tmp_path):
    """A copy of the stored reports, for a test to change."""
    return Path(shutil.copytree(os.environ["JAXBAKE_STATE"], tmp_path / "state"))


def tag_of(built):
    return built.image.tags[0].rpartition(":")[2]


def test_push_uses_the_users_login_and_reports_the_served_digest(built, private_registry, tmp_path):
    run = built.project.run(
        *("push", "--json", "--repository", f"{private_registry.host}/team/jax"),
        DOCKER_CONFIG=private_registry.write_login(tmp_path / "docker"),
    )
    assert run.returncode == 0, run.stderr
    [image] = json.loads(run.stdout)["images"]
    assert private_registry.tags("team/jax") == [tag_of(built)]
    assert image["digest"] == private_registry.digest("team/jax", tag_of(built))


def test_a_wrong_password_is_trouble_outside_and_leaves_no_tag(
    docker_client, built, private_registry, tmp_path
):
    before = daemon_contents(docker_client)
    run = built.project.run(
        *("push", "--repository", f"{private_registry.host}/jax"),
        DOCKER_CONFIG=private_registry.write_login(tmp_path / "docker", password="wrong"),
    )
    assert run.returncode == 3
    assert "docker login" in run.stderr
    assert daemon_contents(docker_client) == before


def test_a_registry_that_is_down_is_trouble_outside(built):
    run = built.project.run("push", "--repository", f"127.0.0.1:{free_port()}/jax")
    assert run.returncode == 3
    assert "could not reach the registry" in run.stderr


def test_docker_tag_forges_no_release(docker_client, built, registry):
    docker_client.api.tag(built.image.id, f"{registry.host}/jax", "cuda12.3")
    run = built.project.run("build", "--push", "--no-gpu", "--repository", f"{registry.host}/jax")
    assert run.returncode == 0, run.stderr
    assert registry.tags("jax") == [tag_of(built)]


def test_a_later_gpu_run_of_verify_makes_push_release(built, registry, state):
    variables = {"JAXBAKE_STATE": str(state)}
    assert (
        built.project.run("verify", built.image.id, STAND_IN_GPU="1", **variables).returncode == 0
    )
    assert built.project.run("verify", built.image.id, "--no-gpu", **variables).returncode == 0
    run = built.project.run("push", "--repository", f"{registry.host}/jax", **variables)
    assert run.returncode == 0, run.stderr
    stem = tag_of(built).removesuffix("-candidate")
    assert registry.tags("jax") == ["cuda12.3", stem, f"{stem}-{built.image.fingerprint[7:19]}"]


def test_an_image_with_no_report_is_not_pushed(built, registry, state):
    shutil.rmtree(state / "reports")
    run = built.project.run(
        "push", "--repository", f"{registry.host}/jax", JAXBAKE_STATE=str(state)
    )
    assert run.returncode == 1
    assert "has not been verified" in run.stderr
    assert registry.tags("jax") == []


def test_pushing_what_was_not_built_says_to_build(built, registry):
    run = built.project.run("push", "--base", "other:1", "--repository", f"{registry.host}/jax")
    assert run.returncode == 2
    assert "jaxbake build" in run.stderr
