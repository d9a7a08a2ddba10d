import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from support.images import (
    derived_image,
    get_image,
    remove_image,
    run_in,
)
from support.internals import rot_layer
from support.registry import free_port
from support.small_project import RESEND, assert_ordinary

pytestmark = [pytest.mark.docker, pytest.mark.network]

LISTING = """python - <<'END'
import hashlib, json, marshal, os, pathlib
def content(path):
    if path.is_symlink():
        return os.readlink(path)
    data = path.read_bytes() if path.is_file() else b""
    if path.name == "RECORD" or data.startswith(b"#!/opt/") and path.parent.name == "bin":
        return data.decode()
    if path.suffix == ".pyc" and len(data) > 16:  # format 2 writes no references
        data = data[:16] + marshal.dumps(marshal.loads(data[16:]), 2)
    return hashlib.sha256(data).hexdigest()
paths = [*pathlib.Path("/").glob("*"), *pathlib.Path("/opt").rglob("*")]
facts = {str(p): [(s := p.lstat()).st_mode, s.st_uid, s.st_gid, content(p)] for p in paths}
print(json.dumps(facts))
END"""
LAUNCHERS = ("Odd-Tool", "odd-window", "pip", "pip3", "pip3.12")
USE = """set -e
for prefix in python torch; do /opt/$prefix/bin/Odd-Tool; /opt/$prefix/bin/odd-script; done
odd-window || echo $?
python-torch -c 'import sys, torch; print(sys.prefix)'
pip show --files odd | grep -c bin/
"""


def listing(client, image_id):
    """Less the exceptions that docs/engines.md lists."""

    def is_excepted(path):
        return path.name == "INSTALLER" or (path.parent.name == "bin" and path.name in LAUNCHERS)

    files = json.loads(run_in(client, get_image(client, image_id), LISTING).stdout)
    for name, facts in files.items():
        if is_excepted(Path(name)):
            facts.pop()
        elif name.endswith("/RECORD"):
            rows = [(row.split(",")[0], row) for row in facts.pop().splitlines()]
            facts.append([path if is_excepted(Path(path)) else row for path, row in rows])
    return files


def partial_images(odd):
    return odd.base.images() - {odd.image["image_id"]}


def stop_while_compiling(base, build, how):
    """Only the compiler of bytecode runs in another image than the base."""
    while build.poll() is None:
        if any(container["ImageID"] != base.image.id for container in base.containers()):
            return build.send_signal(how)
        time.sleep(0.1)
    raise AssertionError(f"the build ended first: {build.stderr.read()}")


def manifest_digests(layout):
    return [
        entry["digest"] for entry in json.loads((layout / "index.json").read_text())["manifests"]
    ]


def test_commands_and_both_environments_work(docker_client, odd):
    outcome = run_in(docker_client, get_image(docker_client, odd.image["image_id"]), USE)
    assert outcome.stdout.split("\n") == [*["ran True", "script"] * 2, "7", "/opt/torch", "4", ""]


def test_an_edited_template_takes_the_other_engine_and_gives_the_same(docker_client, odd, tmp_path):
    project = odd.copy(tmp_path / "project")
    template = shutil.copytree(
        project.folder / "package/shipped/templates", project.folder / "templates"
    )
    template /= "Dockerfile.j2"
    template.write_text(template.read_text().replace("install.sh\n", "install.sh && true\n"))
    files = listing(docker_client, odd.image["image_id"])
    built, log = odd.build("--repository=edited", project=project)
    other = listing(docker_client, built["image_id"])
    new = odd.base.images()
    ours, theirs = odd.image["image_id"], built["image_id"]
    try:
        assert "edited past its `system` stage" in log
        pairs = {name: (files.get(name), other.get(name)) for name in files | other}
        assert [(name, *pair) for name, pair in pairs.items() if pair[0] != pair[1]] == []
        assert (
            "/opt/torch/lib/python3.12/site-packages/odd/__pycache__/cli.cpython-312.pyc" in files
        )

        def settings(image_id):
            config = docker_client.api.inspect_image(image_id)["Config"]
            del config["Labels"]["jaxbake.recipe"]  # a checksum of the template
            return {k: v for k, v in config.items() if v and k not in ("Image", "Hostname")}

        assert settings(ours) == settings(theirs)
        steps = {step["Id"] for step in docker_client.api.history(theirs)}
        assert new <= {ours, *steps}  # no `fetch` stage
    finally:
        remove_image(docker_client, theirs)


def test_two_builds_after_a_killed_one_give_the_same_bytes_elsewhere(odd, tmp_path, monkeypatch):
    project = odd.copy(tmp_path / "another place")
    monkeypatch.setenv("JAXBAKE_CACHE", odd.new_cache(tmp_path / "cache"))
    dead = f"http://127.0.0.1:{free_port()}"
    elsewhere = {"TZ": "Asia/Kathmandu", "LC_ALL": "C", "HTTPS_PROXY": dead, "https_proxy": dead}
    shutil.rmtree(project.folder / "wheels")
    (project.folder / "wheels").mkdir()
    umask = os.umask(0o077)
    try:
        with project.start(*odd.arguments(f"--output=oci:{tmp_path}/a"), **elsewhere) as killed:
            stop_while_compiling(odd.base, killed, signal.SIGKILL)
        assert partial_images(odd)
        outputs = [tmp_path / "a", tmp_path / "b"]
        builds = [
            project.start(*odd.arguments(f"--output=oci:{to}"), **elsewhere) for to in outputs
        ]
    finally:
        os.umask(umask)
    for build, output in zip(builds, outputs, strict=True):
        document, log = build.communicate()
        assert build.returncode == 0, log
        assert_ordinary(log)
        assert json.loads(document)["images"] == [odd.image]
        assert manifest_digests(output) == manifest_digests(odd.outputs / "layout")
    assert not partial_images(odd)
    assert not list(tmp_path.glob("cache/scratch/*"))


def test_docker_skopeo_and_gnu_tar_read_the_exports(docker_client, odd, tmp_path):
    if not shutil.which("skopeo"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("skopeo is not installed")
    [reference], layout = odd.image["tags"], odd.outputs / "layout"
    sources = [
        f"oci:{layout}:{reference.rpartition(':')[2]}",
        f"docker-archive:{odd.outputs}/image.tar",
    ]
    for source in sources:
        config = subprocess.check_output(["skopeo", "inspect", "--config", source])
        diff_ids = json.loads(config)["rootfs"]["diff_ids"]
        assert tuple(diff_ids) == get_image(docker_client, odd.image["image_id"]).layers
    copy = [
        "skopeo",
        "--insecure-policy",
        "copy",
        "--dest-decompress",
        sources[0],
        f"dir:{tmp_path}",
    ]
    subprocess.run(copy, check=True, capture_output=True)
    assert {each.removeprefix("sha256:") for each in diff_ids} < set(os.listdir(tmp_path))  # noqa: PTH208

    [digest] = manifest_digests(layout)
    manifest = json.loads((layout / "blobs" / digest.replace(":", "/")).read_text())
    for layer in manifest["layers"][-4:]:
        blob = layout / "blobs" / layer["digest"].replace(":", "/")
        assert subprocess.check_output(["tar", "-tzf", blob]).startswith(b"opt/\n")

    remove_image(docker_client, odd.image["image_id"])
    with (odd.outputs / "image.tar").open("rb") as archive:
        [loaded] = docker_client.images.load(archive)
    assert (loaded.id, loaded.tags) == (odd.image["image_id"], [reference])


def test_a_layer_that_rotted_unseen_is_made_again_and_the_image_sent_whole(docker_client, odd):
    path, sound = rot_layer(get_image(docker_client, odd.image["image_id"]).layers[-1])
    remove_image(docker_client, odd.image["image_id"])

    image, log = odd.build(may_resend=True)
    assert RESEND in log
    assert image == odd.image
    assert path.read_bytes() == sound


def test_a_childs_blobs_are_its_parents_and_one_more(docker_client, odd, registry):
    def pushed(image, name):
        run = odd.project.run("push", image.id, "--json", "--repository", f"{registry.host}/{name}")
        assert run.returncode == 0, run.stderr
        [told] = json.loads(run.stdout)["images"]
        return told["digest"], registry.get(f"{name}/manifests/{told['digest']}").json()["layers"]

    parent = get_image(docker_client, odd.image["image_id"])
    digest, parents_layers = pushed(parent, "parent")
    for tag in set(get_image(docker_client, parent.id).tags) - set(parent.tags):
        remove_image(docker_client, tag)
    assert [digest] == manifest_digests(odd.outputs / "layout")
    with derived_image(docker_client, parent, files={"/child": b"own"}) as child:
        assert odd.project.run("verify", child.id, "--no-gpu").returncode == 0
        _, (*inherited, own) = pushed(child, "child")
    assert inherited == parents_layers
    blob = registry.get(f"child/blobs/{own['digest']}").content
    assert subprocess.check_output(["tar", "-xzO", "child"], input=blob) == b"own"


def test_an_interrupt_leaves_no_partial_image(odd, tmp_path, monkeypatch):
    monkeypatch.setenv("JAXBAKE_CACHE", odd.new_cache(tmp_path / "cache"))
    with odd.project.start(*odd.arguments(f"--output=oci:{tmp_path}/out")) as build:
        stop_while_compiling(odd.base, build, signal.SIGTERM)
        log = build.communicate()[1]
    assert (build.returncode, "Traceback" in log) == (130, False)
    assert not partial_images(odd)
    assert not [*tmp_path.glob("cache/scratch/*"), *tmp_path.glob("out")]


def test_a_standing_report_is_repeated_only_where_that_can_add_something(odd, tmp_path):
    state = str(shutil.copytree(os.environ["JAXBAKE_STATE"], tmp_path / "state"))

    def verifies(*flags, **variables):
        arguments = [word for word in odd.arguments(*flags) if word != "--no-gpu"]
        run = odd.project.run(*arguments, JAXBAKE_STATE=state, **variables)
        assert run.returncode == 0, run.stderr
        return "Verifying" in run.stderr

    assert "Verifying" not in odd.build()[1]
    assert verifies(STAND_IN_GPU="1")
    assert not verifies(STAND_IN_GPU="1")
    assert verifies("--require-gpu", STAND_IN_GPU="1")
