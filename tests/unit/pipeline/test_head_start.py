"""`build --push` sends blobs before the verdict, and nothing else."""

import threading

import pytest

from support.release_world import World
from support.releases import H100, MadeUpImage

IMAGE = MadeUpImage.of(b"one")


@pytest.fixture
def world(tmp_path):
    """Its verification ends only once the registry has a layer, or `has_layer` is set."""

    def on_write(tag, body, store):
        world.manifests.append(tag)
        store()
        return 201

    def respond(request):
        world.requests.append(request.method)
        answer = registry_respond(request)
        if request.method == "PUT":
            world.has_layer.set()
        return answer

    def run(image, job):
        assert world.has_layer.wait(30)
        assert world.manifests == []
        return World.run(world, image, job)

    world = World(tmp_path, [IMAGE], on_write)
    world.manifests, world.requests, world.has_layer = [], [], threading.Event()
    registry_respond, world.registry.respond, world.run = world.registry.respond, respond, run
    with world.entered():
        yield world


def test_layers_go_up_during_verification_and_tags_after_it(world):
    result = world.build(IMAGE, (None, True), push=True)
    assert result.exit_code == 0
    assert world.registry.tags[result.tags[0].rpartition(":")[2]] == result.digest


def test_an_image_that_fails_gets_no_manifest(world):
    assert world.build(IMAGE, (None, False), push=True).exit_code == 1
    assert (world.manifests, world.local_tags) == ([], {})


def test_nothing_is_sent_without_push_or_past_a_standing_failure(world):
    world.has_layer.set()
    world.build(IMAGE, (H100, False))
    assert world.requests == []
    assert world.build(IMAGE, (None, True), push=True).exit_code == 1
    assert not {"POST", "PUT"} & set(world.requests)
