import hashlib
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from jaxbake.lock.store import read_lock
from jaxbake.render.store import write_cell
from support.bases import READ_CUDA_COMPAT
from support.images import derived_image, get_image, remove_image, run_in
from support.internals import rot_layer
from support.layers import own_members
from support.leaks import SECRET, leaks
from support.needs import unavailable
from support.oci_schemas import CONFIG, MANIFEST, validate_repository
from support.registry import free_port
from support.small_project import ROOT, assert_ordinary

pytestmark = [pytest.mark.docker, pytest.mark.network]

# The same code can be marshalled in several ways. Format 2, which writes no references, has one.
HASH_BYTECODE = """python - <<'END'
import hashlib, json, marshal, pathlib
def content(path):
    data = pathlib.Path(path).read_bytes()
    return hashlib.sha256(data[:16] + marshal.dumps(marshal.loads(data[16:]), 2)).hexdigest()
print(json.dumps({path: content(path) for path in json.load(open("/paths.json"))}))
END"""
LAUNCHERS = ("Odd-Tool", "odd-window", "pip", "pip3", "pip3.12")
USE = """set -e
for prefix in python torch; do /opt/$prefix/bin/Odd-Tool; /opt/$prefix/bin/odd-script; done
odd-window || echo $?
for python in python python-torch; do $python -c 'import sys; sys.modules["_jaxbake"]'; done
python-torch -c 'import sys, torch; print(sys.prefix)'
pip show --files odd | grep -c bin/
"""


def listing(client, image, base):
    """Path -> kind, mode, owner and content, less the exceptions that docs/engines.md lists."""

    def is_excepted(path):
        return path.name == "INSTALLER" or (path.parent.name == "bin" and path.name in LAUNCHERS)

    def content(path, data):
        if path.name == "RECORD":
            rows = [(row.split(",")[0], row) for row in data.decode().splitlines()]
            return [name if is_excepted(Path(name)) else row for name, row in rows]
        return None if is_excepted(path) else hashlib.sha256(data).hexdigest()

    files = {}
    for member, data in own_members(client, image, base):
        path, owner = Path("/", member.name), (member.uid, member.gid)
        if member.issym():
            files[str(path)] = ["link", None, owner, member.linkname]
        else:
            kind = "folder" if member.isdir() else "file"
            files[str(path)] = [kind, oct(member.mode & 0o7777), owner, content(path, data)]
    return files


def differences(client, images, base, folder):
    """Path -> its facts in each of two images, wherever those differ."""
    one, other = listings = [listing(client, image, base) for image in images]
    assert "/opt/torch/lib/python3.12/site-packages/odd/__pycache__/cli.cpython-312.pyc" in one
    unequal = [path for path in one.keys() & other.keys() if one[path] != other[path]]
    (folder / "paths.json").write_text(json.dumps([p for p in unequal if p.endswith(".pyc")]))
    for image, files in zip(images, listings, strict=True):
        run = run_in(client, image, HASH_BYTECODE, volumes=[f"{folder}/paths.json:/paths.json:ro"])
        assert run.status == 0, run.stderr
        for path, content in json.loads(run.stdout).items():
            files[path][-1] = content
    pairs = {path: (one.get(path), other.get(path)) for path in one | other}
    return {path: pair for path, pair in pairs.items() if pair[0] != pair[1]}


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


def test_the_layers_engine_ships_no_secret_of_the_host(docker_client, odd):
    image = get_image(docker_client, odd.image["image_id"])
    assert leaks(docker_client, image, odd.base.image, SECRET) == set()


@pytest.mark.exhaustive
class TestTheDockerfileEngine:
    @pytest.fixture(scope="class")
    @classmethod
    def pair(cls, docker_client, odd, tmp_path_factory):
        """The odd cell by each engine. An edit to the template chooses the second."""
        project = odd.copy(tmp_path_factory.mktemp("edited") / "project")
        shutil.copytree(project.folder / "package/shipped/templates", project.folder / "templates")
        template = project.folder / "templates/Dockerfile.j2"
        template.write_text(template.read_text().replace("install.sh\n", "install.sh && true\n"))
        built, log = odd.build("--repository=edited", project=project, **odd.secrets)
        assert "edited past its `system` stage" in log
        yield [get_image(docker_client, each["image_id"]) for each in (odd.image, built)]
        remove_image(docker_client, built["image_id"])

    def test_it_gives_the_same_files(self, docker_client, odd, pair, tmp_path):
        """If one file of a large folder is missing on fuse-overlayfs, see CONTRIBUTING.md."""
        assert differences(docker_client, pair, odd.base.image, tmp_path) == {}

    def test_both_hide_the_bases_cuda_compat(self, docker_client, odd, pair):
        images = [odd.base.image, *pair]
        base, *built = (run_in(docker_client, each, READ_CUDA_COMPAT).stdout for each in images)
        assert base.split() == ["/usr/local/cuda-12.3/compat", *["driver"] * 4]
        assert built == ["/usr/local/cuda-12.3/compat\n"] * 2

    def test_it_gives_the_same_settings(self, pair):
        def settings(image):
            labels = image.labels | {"jaxbake.recipe": "a checksum of the template"}
            config = image.config | {"Labels": labels}
            return {k: v for k, v in config.items() if v and k not in ("Image", "Hostname")}

        assert settings(pair[0]) == settings(pair[1])

    def test_it_ships_no_secret_of_the_host(self, docker_client, odd, pair):
        assert leaks(docker_client, pair[1], odd.base.image, SECRET) == set()

    def test_it_pushes_what_the_oci_specification_allows(self, odd, pair, registry):
        run = odd.project.run("push", pair[1].id, f"--repository={registry.host}/jax")
        assert run.returncode == 0, run.stderr
        found = validate_repository(registry, "jax")
        assert (found[MANIFEST], found[CONFIG]) == (1, 1)

    def test_it_leaves_no_fetch_stage(self, docker_client, odd, pair):
        steps = {step["Id"] for step in docker_client.api.history(pair[1].id)}
        assert odd.base.images() <= {pair[0].id, *steps}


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
        unavailable("skopeo is not installed")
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


@pytest.mark.exhaustive
def test_a_layer_that_rotted_unseen_is_made_again(docker_client, odd):
    path, sound = rot_layer(get_image(docker_client, odd.image["image_id"]).layers[-1])
    remove_image(docker_client, odd.image["image_id"])

    image, log = odd.build()
    assert "A cached layer was damaged" in log
    assert image == odd.image
    assert path.read_bytes() == sound


@pytest.mark.exhaustive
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


@pytest.mark.usefixtures("prompt_daemon")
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


@pytest.mark.exhaustive
def test_both_engines_give_the_same_c_compiler_and_it_works(docker_client, odd, tmp_path):
    project = odd.copy(tmp_path / "project")
    locks = (read_lock(path) for path in ROOT.glob("images/*/lock.json"))
    compiler = next(lock.c_compiler for lock in locks if lock.c_compiler)
    write_cell(project.matrix, odd.lock.model_copy(update={"c_compiler": compiler}))
    built = [odd.build(f"--engine={each}", project=project)[0] for each in ("layers", "dockerfile")]
    images = [get_image(docker_client, each["image_id"]) for each in built]
    try:
        assert differences(docker_client, images, odd.base.image, tmp_path) == {}
        script = "echo '#include <Python.h>' | /opt/cc/bin/*-gcc -I/opt/python/include/python3.12"
        run = run_in(docker_client, images[0], f"{script} -shared -xc - -o /tmp/it.so")
        assert run.status == 0, run.stderr
    finally:
        for image in images:
            remove_image(docker_client, image.id)
