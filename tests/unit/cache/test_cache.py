import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from jaxbake.cache.pruning import cache_sizes, prune_cache
from jaxbake.cli.main import main
from jaxbake.errors import BadInput
from jaxbake.oci.blobs import drop_if_damaged, find_layer, store_layer
from jaxbake.oci.export import check_output

RUNNING_BUILD = """
import pathlib, sys
from jaxbake.cache.stamps import keep
from jaxbake.cache.leases import scratch_dir
with scratch_dir() as folder:
    (folder / "work").write_bytes(bytes(5))
    print(keep(pathlib.Path(sys.argv[1])), flush=True)
    input()
"""


def put(cache, name, size=1000, days_old=0.01):
    path = cache / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(size))
    os.utime(path, (time.time() - days_old * 86400,) * 2)
    return path


def files(cache):
    return {path for path in cache.rglob("*") if path.is_file() and path.name != "gate"}


@contextmanager
def build_using(entry):
    command = [sys.executable, "-c", RUNNING_BUILD, entry]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"True\n"
            yield
        finally:
            process.kill()


def run_cache(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(["cache", *arguments])
    return ended.value.code, capsys.readouterr()


def test_pruning_removes_all_that_is_jaxbakes_and_nothing_else(cache, capsys):
    for name in ("downloads/{}", "downloads/{}.part", "blobs/{}", "index/{}", "pushed/host/{}"):
        put(cache, name.format("a" * 64))
    for name in ("metadata/conda/shard", "metadata/listing-v1/x", "scratch/jaxbake-dead/x"):
        put(cache, name)
    others = ("notes.txt", "downloads/film.mp4", "scratch/results/x", "metadata/mine.json")
    foreign = {put(cache, name) for name in others}

    code, output = run_cache(capsys, "--json")
    sizes = {"downloads": 2000, "layers": 2000, "metadata": 3000, "scratch": 1000}
    assert (code, json.loads(output.out)["sizes"]) == (0, sizes | {"not jaxbake's": 4000})
    assert json.loads(run_cache(capsys, "--prune", "--json")[1].out)["freed"] == 8000
    assert files(cache) == foreign


@pytest.mark.parametrize(
    ("limits", "left"), [((7, None), 2), ((None, 1500), 1), ((7, 5000), 2), ((99, 2500), 2)]
)
def test_the_longest_unused_go_first(cache, limits, left):
    entries = [put(cache, f"blobs/{str(n) * 64}", days_old=n * 3) for n in (1, 2, 3)]
    prune_cache(*limits)
    assert files(cache) == set(entries[:left])


def test_pruning_spares_what_a_running_build_uses_until_it_is_killed(cache):
    used, unused = (put(cache, f"downloads/{letter * 64}", days_old=30) for letter in "ab")
    metadata = put(cache, "metadata/conda/shard")
    with build_using(used):
        pruned = prune_cache()
        assert (pruned.freed, pruned.in_use) == (1000, 2000)
        assert (used.exists(), metadata.exists(), unused.exists()) == (True, True, False)
        assert cache_sizes()["scratch"] >= 5
    prune_cache()
    assert not files(cache)


def test_a_run_that_has_lasted_for_weeks_is_still_spared(cache):
    with build_using(used := put(cache, "downloads/" + "a" * 64)):
        [since] = cache.glob("scratch/*/.since")
        os.utime(since, (time.time() - 30 * 86400,) * 2)
        prune_cache()
        assert used.exists()


def test_a_damaged_layer_counts_as_missing(cache, capsys):
    layer = store_layer(lambda writer: writer.write(b"content"), "key")
    assert find_layer("key") == find_layer(layer.diff_id) == layer
    assert not drop_if_damaged(layer)

    layer.path.write_bytes(layer.path.read_bytes() + b"x")
    assert find_layer("key") is None
    assert json.loads(run_cache(capsys, "--check", "--json")[1].out)["damaged"] == [str(layer.path)]

    assert store_layer(lambda writer: writer.write(b"content"), "key") == layer
    for index in cache.glob("index/*"):
        index.write_text("{")
    assert find_layer("key") is None


@pytest.mark.parametrize("arguments", [["--keep-days=1"], ["--prune", "--keep-size=much"]])
def test_wrong_limits_remove_nothing(cache, capsys, arguments):
    entry = put(cache, "blobs/" + "a" * 64)
    assert run_cache(capsys, *arguments)[0] == 2
    assert entry.exists()


@pytest.mark.parametrize(
    ("output", "said"),
    [
        ("{}/new", "not understood"),
        ("oci:", "not understood"),
        ("oci:{}/new:latest", "earned"),
        ("oci:{}", "not an OCI layout"),
        ("oci:{}/file", "not an OCI layout"),
        ("oci:{}/file/new", "not a folder"),
        ("docker-archive:{}", "not a regular file"),
        ("sif:{}", "not a regular file"),
        ("squashfs:{}/file/new.sqsh", "not a folder"),
        ("docker-archive:{}/file/new.tar", "not a folder"),
    ],
)
def test_an_output_that_cannot_be_written_is_refused_before_the_build(tmp_path, output, said):
    (tmp_path / "file").touch()
    with pytest.raises(BadInput, match=said):
        check_output(output.format(tmp_path))
