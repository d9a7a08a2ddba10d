"""The search that test_layers.py and test_apt.py run on the images of both engines."""

import io

import pytest

from support.images import get_image
from support.leaks import SECRET, leaks

pytestmark = [pytest.mark.docker, pytest.mark.network, pytest.mark.exhaustive]


@pytest.mark.parametrize(
    ("steps", "places"),
    [
        ("ENV NOTE=harmless", set()),
        ("ENV NOTE=$GIVEN", {"Env"}),
        ("LABEL note=$GIVEN", {"Labels"}),
        ("RUN true", {"history"}),
        ("RUN echo $GIVEN >/note\nRUN rm /note", {"history", "/note"}),
    ],
)
def test_a_secret_is_found_wherever_a_build_can_leave_it(docker_client, base, steps, places):
    dockerfile = io.BytesIO(f"FROM {base.name}\nARG GIVEN\n{steps}\n".encode())
    built, _ = docker_client.images.build(
        fileobj=dockerfile, buildargs={"GIVEN": SECRET}, network_mode="none", forcerm=True
    )
    found = leaks(docker_client, get_image(docker_client, built.id), base.image, SECRET)
    assert places <= found if places else not found
