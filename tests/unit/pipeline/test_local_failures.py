"""A failure on this machine: what it takes away, also where it cannot be stored."""

import errno
import json
import shutil
from contextlib import suppress

import pytest
import typer

from jaxbake.cli.verify import verify
from jaxbake.errors import CheckFailed
from jaxbake.verify import store
from support.release_world import World
from support.releases import A100, H100, STEM, MadeUpImage

ONE = MadeUpImage.of(b"one")


@pytest.fixture
def world(tmp_path):
    def store(tag, body, store):
        return store()[0]

    with World(tmp_path, [ONE], store).entered() as entered:
        yield entered


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_failure_that_cannot_be_stored_is_printed_and_ends_the_earlier_pass(
    world, fault, monkeypatch, capsys
):
    world.verify(ONE, (H100, True))
    world.next_run = (H100, False)
    monkeypatch.setattr("jaxbake.cli.verify.open_runtime", lambda *_: world)
    with world.disk(fault), pytest.raises(typer.Exit) as ending:
        verify(world.images[ONE].id, require_gpu=True, as_json=True)
    printed = capsys.readouterr()
    assert (ending.value.exit_code, json.loads(printed.out)["level"]) == (3, "failed")
    assert str(world.folder / "state") in printed.err
    for _ in range(2):
        with pytest.raises(CheckFailed, match="failed verification"):
            world.push(ONE)
        shutil.rmtree(world.folder / "cache", ignore_errors=True)
    world.verify(ONE, (H100, True))
    assert len(world.push(ONE).tags) == 3


def test_with_the_cache_on_the_same_full_disk_no_pass_is_left(world):
    world.verify(ONE, (H100, True))
    shutil.rmtree(world.folder / "cache", ignore_errors=True)
    (world.folder / "cache").symlink_to(world.folder / "state")
    with world.disk("full"):
        result = world.build(ONE, (H100, False))
    assert (result.exit_code, result.report.level, result.tags) == (3, "failed", ())
    with pytest.raises(CheckFailed, match="has not been verified"):
        world.push(ONE)


def test_a_failure_takes_the_room_of_the_pass_and_outlasts_the_cache(world, monkeypatch):
    def write(path, content, original=store.write_atomically):
        if list(world.folder.rglob("gpu.json")):
            raise OSError(errno.ENOSPC, "full", str(path))
        original(path, content)

    world.build(ONE, (H100, True), push=True)
    monkeypatch.setattr(store, "write_atomically", write)
    with pytest.raises(store.ReportNotSaved, match="stands all the same"):
        world.verify(ONE, (H100, False))
    shutil.rmtree(world.folder / "cache")
    with pytest.raises(CheckFailed, match=r"(?s)has failed on H100.*delete .*state/reports"):
        world.promote(ONE)


def test_promote_needs_no_state_folder_but_heeds_a_failure_that_waits_for_one(world):
    world.build(ONE, (H100, True), push=True)
    shutil.rmtree(state := world.folder / "state")
    state.symlink_to(state)  # which not even root can enter
    assert world.promote(ONE)
    with pytest.raises(store.ReportNotSaved, match="stands all the same"):
        world.verify(ONE, (A100, False))
    with pytest.raises(CheckFailed, match="has failed on A100"):
        world.promote(ONE)


def test_promote_does_not_pass_over_a_report_that_it_cannot_open(world):
    world.build(ONE, (H100, True), push=True)
    next(world.folder.rglob("gpu.json")).with_name("failed-0-gpu.json").mkdir()
    with pytest.raises(OSError, match="failed-0"):
        world.promote(ONE)


@pytest.mark.parametrize("gpu", [H100, None])
def test_verify_names_the_tags_of_a_failed_image_and_build_takes_them_off(
    world, gpu, monkeypatch, capsys
):
    world.build(ONE, (gpu, True))
    world.tag(world.images[ONE], "mine:to-debug")
    world.next_run = (gpu, False)
    monkeypatch.setattr("jaxbake.cli.verify.open_runtime", lambda *_: world)
    with suppress(typer.Exit):
        verify(world.images[ONE].id)
    assert STEM in capsys.readouterr().err
    world.build(ONE, (gpu, False))
    assert list(world.local_tags) == ["mine:to-debug"]
