import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from jaxbake.cache.pruning import cache_sizes
from jaxbake.cli.main import main
from jaxbake.oci.image import Image
from jaxbake.oci.manifest import digest_of
from jaxbake.progress import Progress
from jaxbake.runtime.errors import DamagedLayer
from jaxbake.runtime.local.layers import unpacked_path
from jaxbake.runtime.local.layout import store_dir, stored_path
from jaxbake.runtime.local.store import LocalStore
from support.internals import rot_layer
from support.tars import layer_of, member, tree_of

QUIET = Progress()
OTHER_RUN = """
import sys
from jaxbake.progress import Progress
from jaxbake.runtime.local.store import LocalStore
store = LocalStore(Progress())
print(len(store.stack(store.find(sys.argv[1]))), flush=True)
input()
"""


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXBAKE_CACHE", str(tmp_path / "cache"))
    return LocalStore(QUIET)


@pytest.fixture(params=["links", "copies"])
def any_file_system(request, monkeypatch):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    if request.param == "copies":
        monkeypatch.setattr(os, "link", refuse)


def image_of(*contents):
    layers = [layer_of(member(f"file{n}", content)) for n, content in enumerate(contents)]
    return Image("linux/amd64", {"Env": ["A=1"]}, tuple(layers))


def tagged(store, tag, *contents):
    store.tag(store.load(image_of(*contents)), tag)
    return store.find(tag)


def cache_command(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(["cache", "--json", *arguments])
    assert ended.value.code == 0
    return json.loads(capsys.readouterr().out)


@contextmanager
def run_using(reference):
    command, pipe = [sys.executable, "-c", OTHER_RUN, reference], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as process:
        try:
            assert process.stdout.readline() == b"1\n"
            yield
        finally:
            process.kill()


def test_an_image_is_found_as_docker_finds_it(store):
    image = image_of(b"1", b"2")
    stored = store.load(image)
    store.tag(stored, "docker.io/library/one")
    assert stored.id == digest_of(image.config_file(QUIET))
    for name in (stored.id, stored.id[7:], stored.id[7:19], "one", "library/one:latest"):
        found = store.find(name)
        assert (found.fingerprint, found.tags) == (image.fingerprint, ("one:latest",))
    assert (found.size, found.pack(QUIET).digest) == (20480, image.pack(QUIET).digest)
    assert not any(map(store.find, ["one:2", "example.org/one", "0" * 12, "", "Not A Name"]))
    assert store.held([*image.diff_ids, digest_of(b"other"), *image.diff_ids]) == 2


def test_a_tag_moves_and_its_image_stays(store):
    old, new = tagged(store, "a:1", b"old"), tagged(store, "a:1", b"new")
    assert (store.find(old.id).tags, store.find("a:1").id) == ((), new.id)
    store.untag("a:1")
    store.untag("a:1")
    assert (store.find("a:1"), store.find(new.id).tags) == (None, ())


def test_no_tag_is_lost_among_many_writers(store):
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda n: tagged(LocalStore(QUIET), f"a:{n}", bytes(n)), range(4)))
    assert [store.find(f"a:{n}").id for n in range(4)] == [image.id for image in made]


def test_skopeo_copies_an_image_by_its_tag(store, tmp_path):
    if not shutil.which("skopeo"):
        pytest.skip("skopeo is not installed")
    image = tagged(store, "127.0.0.1:5000/team/jax:1.0", b"1", b"2")
    store.load(image_of(b"untagged"))
    source = f"oci:{store_dir()}:{image.tags[0]}"
    subprocess.run(["skopeo", "--insecure-policy", "copy", source, f"dir:{tmp_path}/d"], check=True)
    assert digest_of((tmp_path / "d/manifest.json").read_bytes()) == image.pack(QUIET).digest


def test_pruning_the_cache_loses_no_tagged_image(store, capsys, any_file_system):
    digest = tagged(store, "a:1", content := os.urandom(100_000)).pack(QUIET).digest
    untagged = store.load(image_of(os.urandom(50_000)))
    before, after = cache_command(capsys), cache_command(capsys, "--prune")
    assert 150_000 < before["sizes"]["images"] < 160_000 > before["sizes"]["unpacked"] > 150_000
    assert 100_000 < after["sizes"]["images"] <= after["total"] < 110_000
    assert abs(before["total"] - after["total"] - after["freed"]) < 5000
    assert store.find(untagged.id) is None
    found = store.find("a:1")
    assert found.pack(QUIET).digest == digest
    assert tree_of(store.stack(found)[0].folder) == {"file0": content}


def test_a_blob_is_on_disk_once(store):
    tagged(store, "a:1", os.urandom(100_000))
    assert cache_sizes()["layers"] < 5000


def test_what_a_living_run_uses_is_not_removed(store, capsys):
    image, other = store.load(image_of(b"1")), store.load(image_of(b"2"))
    with run_using(image.id):
        assert not store.remove(image)
        cache_command(capsys, "--prune")
        assert [unpacked_path(it.diff_ids[0]).exists() for it in (image, other)] == [True, False]
        assert store.find(image.id)
    cache_command(capsys, "--prune")
    assert not (unpacked_path(image.diff_ids[0]).exists() or store.find(image.id))


def test_removing_an_image_frees_only_its_own_layers(store):
    kept = tagged(store, "a:1", b"shared", b"kept")
    image = tagged(store, "a:2", b"shared", os.urandom(100_000))
    assert store.remove(image)
    assert store.find("a:2") is None
    assert sum(cache_sizes().values()) < 20_000
    assert store.held(kept.diff_ids) == len(store.find("a:1").pack(QUIET).layers) == 2


def test_a_damaged_image_is_missing_until_it_is_loaded_again(store, any_file_system):
    packed = tagged(store, "a:1", b"1").pack(QUIET)
    for path in (packed.layers[0].path, stored_path(packed.layers[0].digest)):
        path.write_bytes(b"damaged")
    assert store.find("a:1") is None
    store.load(image_of(b"1"))
    packed.layers[0].path.unlink()
    assert store.find("a:1").pack(QUIET).digest == packed.digest


def test_a_layer_that_rotted_is_not_loaded(store):
    rot_layer((image := image_of(b"1")).diff_ids[0])
    with pytest.raises(DamagedLayer):
        store.load(image)


@pytest.mark.parametrize("damage", [lambda text: text[:50], lambda text: text.replace("a:1", "!")])
def test_the_tags_outlast_a_damaged_index(store, damage):
    image, index = tagged(store, "a:1", b"1"), store_dir() / "index.json"
    index.write_text(damage(index.read_text()))
    assert store.find("a:1").id == image.id


def test_a_check_finds_what_the_stamps_cannot(store, capsys, monkeypatch):
    monkeypatch.setattr("jaxbake.runtime.local.layers._state", lambda _: b"unmoved")
    sound, lost = tagged(store, "a:1", b"1"), tagged(store, "a:2", b"2")
    (store.stack(sound)[0].folder / "file0").write_bytes(b"x")
    (blob := lost.pack(QUIET).layers[0].path).write_bytes(b"damaged")
    damaged = cache_command(capsys, "--check")["damaged"]
    assert {str(blob), str(unpacked_path(sound.diff_ids[0]))} < set(damaged)
    assert tree_of(store.stack(store.find("a:1"))[0].folder) == {"file0": b"1"}
    assert "a:2" not in (store_dir() / "index.json").read_text()
    assert cache_command(capsys, "--check")["damaged"] == []
