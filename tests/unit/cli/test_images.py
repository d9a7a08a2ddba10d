"""`jaxbake images` on jaxbake's own store, with made-up images."""

import itertools
import json
import os
from types import SimpleNamespace

import pytest

from jaxbake.assemble.records import BuildRecord, built_images, save_record
from jaxbake.cli.main import main
from jaxbake.oci.image import Image
from jaxbake.places import state_dir
from jaxbake.progress import Progress
from jaxbake.runtime.local.store import LocalStore
from jaxbake.verify.report import Report
from jaxbake.verify.store import save_report
from support.releases import STEM, MadeUpImage, gpu_report
from support.small_project import CELL, default_lock
from support.tars import layer_of, member


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXBAKE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("JAXBAKE_STATE", str(tmp_path / "state"))
    runtime = SimpleNamespace(name="rootless", store=LocalStore(Progress()))
    monkeypatch.setattr("jaxbake.cli.images.open_runtime", lambda *_: runtime)
    return runtime.store


@pytest.fixture
def build(store):
    seconds = itertools.count(1_700_000_000)

    def build(content, *tags, cell=CELL, is_recorded=True, **report):
        labels = MadeUpImage.of(cell=cell).labels
        image = store.load(Image("linux/amd64", {"Labels": labels}, (layer_of(member(content)),)))
        if is_recorded:
            save_record(store, default_lock(), BuildRecord(base="b", inputs="", image_id=image.id))
            [record] = state_dir().glob("builds/*/*/*.json")
            os.utime(record, (next(seconds),) * 2)
        document = json.dumps(gpu_report(image.fingerprint, **report))
        save_report(Report.model_validate_json(document), labels, on_gpu=True)
        for tag in tags:
            store.tag(image, "jax:" + tag.format(twin=f"{STEM}-{image.fingerprint[7:19]}"))
        return image.id

    return build


@pytest.fixture
def images(capsys):
    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as ended:
            main(["images", *arguments])
        said = capsys.readouterr()
        assert ended.value.code == code, said
        return json.loads(said.out) if "--json" in arguments else said.out + said.err

    return run


def test_an_empty_store_says_so(store, images):
    assert "no image that jaxbake has built" in images("--prune")
    assert images("--json") == {"runtime": "rootless", "images": [], "removed": []}


def test_builds_are_listed_newest_first_with_level_size_and_tags(build, images):
    good, failed = build("good", STEM), build("bad", failing="gpu-jax:0")
    build("child", "child", is_recorded=False)
    listed = images("--json")["images"]
    assert [(it["image_id"], it["level"], it["tags"], it["size"]) for it in listed] == [
        (failed, "failed", [], 10240),
        (good, "verified", [f"jax:{STEM}"], 10240),
    ]
    assert all(word in images() for word in (CELL, "verified", "failed", f"jax:{STEM}", "no tag"))


def test_pruning_takes_only_what_a_later_build_has_superseded(store, build, images):
    twin_only, untagged = build("1", STEM, "{twin}"), build("2", STEM)
    renamed = build("3", STEM, cell="under-another-id")
    kept = [
        build("4", STEM, "mine"),
        build("5", cell="never-built-again", failing="gpu-jax:0"),
        build("6", is_recorded=False),
        build("7", STEM, "{twin}"),
        build("8", failing="gpu-jax:0"),
    ]
    assert "3 superseded" in images()
    pruned = images("--prune", "--json")
    assert pruned["removed"] == [renamed, untagged, twin_only]
    assert not any(it["superseded"] for it in pruned["images"])
    assert all(map(store.find, kept))
    assert not any(map(store.find, pruned["removed"]))


def test_an_image_that_is_built_again_is_no_longer_superseded(build, images):
    build("1")
    second = build("2")
    build("1")
    assert images("--prune", "--json")["removed"] == [second]


def test_an_image_is_removed_by_name(store, build, images):
    image_id = build("1", "one", "two")
    assert images("--remove", "jax:one", "--json")["removed"] == [image_id]
    assert store.find("jax:two") is None
    assert "no image jax:one" in images("--remove", "jax:one", code=2)


def test_one_runtimes_record_hides_no_others(store):
    stores = [SimpleNamespace(name=name, find=str) for name in ("docker", "podman", store.name)]
    for each in stores:
        save_record(each, default_lock(), BuildRecord(base="b", inputs="", image_id=each.name))
    for each in stores:
        assert [image for _, image in built_images(each, default_lock())] == [each.name]
