"""From build to catalog, on each engine but the machine's own. The GPU is a stand-in, by CDI."""

import json
import platform
import re
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from jaxbake.publish.receipts import RECEIPT_TYPE
from support.apt_mirror import archive_files, serving
from support.bases import own_base
from support.engines import ENGINES, Engine
from support.images import bootstrap_system, fingerprint, get_image, remove_image, run_in
from support.oci_schemas import CONFIG, INDEX, MANIFEST, validate_layout, validate_repository
from support.small_project import CELL, SmallProject

pytestmark = [pytest.mark.docker, pytest.mark.network, pytest.mark.exhaustive]
STEM = f"{CELL}-{bootstrap_system()}"
# The made-up apt mirror is unsigned, and no other is in an engine's reach.
TRUST_THE_MIRROR = """
rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*
echo 'Acquire::AllowInsecureRepositories "1"; APT::Get::AllowUnauthenticated "1";' \\
    >/etc/apt/apt.conf.d/unsigned
"""


@dataclass
class Machine:
    """An engine, with reports and build records of its own."""

    engine: Engine
    folder: Path

    @property
    def variables(self):
        own = {"JAXBAKE_STATE": self.folder / "state", "RECORDED_STEPS": self.folder / "steps"}
        return self.engine.variables | {name: str(path) for name, path in own.items()}

    def build(self, project, *arguments, **variables):
        return project.build(self.engine.client, *arguments, **self.variables, **variables)

    def run(self, project, *arguments, **variables):
        """The document of a command that must succeed."""
        run = project.run(*arguments, "--json", **self.variables, **variables)
        assert run.returncode == 0, run.stderr
        return json.loads(run.stdout)

    def bars(self):
        """Title, total and each advance, of the steps so far that have a total."""
        steps = map(json.loads, (self.folder / "steps").read_text().splitlines())
        return [step for step in steps if step["total"]]

    def assert_bars_end_full(self):
        """Sizes are shown in whole megabytes."""
        assert self.bars()
        for bar in self.bars():
            assert sum(bar["counts"]) == pytest.approx(bar["total"], rel=0.1, abs=5e5), bar["title"]


@pytest.fixture(scope="module")
def base(docker_client, bootstrap):
    with own_base(docker_client, bootstrap, TRUST_THE_MIRROR) as base:
        yield base


@pytest.fixture(scope="module", params=ENGINES)
def engine(request, docker_client, base):
    """It holds nothing but the base."""
    with ENGINES[request.param]() as engine:
        engine.copy_image(docker_client, base.name)
        yield engine


@pytest.fixture(scope="module")
def project(base, tmp_path_factory):
    return SmallProject.create(tmp_path_factory.mktemp("project"), base=base)


@pytest.fixture(scope="module")
def on_the_machines_own(docker_client, project):
    return project.build(docker_client, "--no-gpu")


@pytest.fixture(scope="module")
def machine(engine, tmp_path_factory):
    return Machine(engine, tmp_path_factory.mktemp("machine"))


@pytest.fixture(scope="module")
def candidate(machine, project, on_the_machines_own):
    """Its layers are in the cache by now, so that loading them is all that a bar has to show."""
    outputs = [f"oci:{machine.folder}/layout", f"docker-archive:{machine.folder}/image.tar"]
    return machine.build(project, *(f"--output={output}" for output in outputs))


@pytest.fixture(scope="module")
def apt_mirror(engine, tmp_path_factory):
    """The variables that name it."""
    suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
    files = archive_files(tmp_path_factory.mktemp("debs"), suite, ["made-up", "base-passwd"])
    with serving(files, "me:apt-secret") as port:
        engine.reach(port)
        yield {"JAXBAKE_APT_MIRROR": f"http://me:apt-secret@127.0.0.1:{port}"}


def release_tags(image):
    return ["cuda12.3", STEM, f"{STEM}-{image.fingerprint[7:19]}"]


def test_the_engine_is_of_the_kind_that_its_name_says(engine, request):
    name, info = request.node.callspec.params["engine"], engine.client.info()
    assert ("containerd.snapshotter" in str(info["DriverStatus"])) == ("containerd" in name)
    assert ("name=rootless" in info["SecurityOptions"]) == ("rootless" in name)
    assert int(info["ServerVersion"].split(".")[0]) >= (28 if "docker" in name else 5)


def test_no_gpu_gives_a_candidate_and_nothing_else(engine, candidate):
    [image] = candidate.document["images"]
    assert image["level"] == "inspected"
    assert image["tags"] == [f"{candidate.project.matrix.repository}:{STEM}-candidate"]
    assert engine.client.api.inspect_image(image["tags"][0])["Id"] == image["image_id"]
    assert engine.client.api.containers(all=True) == []
    assert len(engine.client.api.images()) == 2  # with the base


def test_one_lock_and_base_give_one_fingerprint(candidate, on_the_machines_own):
    [image] = candidate.document["images"]
    assert candidate.image.labels == on_the_machines_own.image.labels
    assert image["fingerprint"] == candidate.image.fingerprint
    assert image["fingerprint"] == on_the_machines_own.image.fingerprint


def test_the_size_is_that_of_the_unpacked_image(candidate, on_the_machines_own):
    shown, expected = (
        int(re.search(r"inspected +(\d+) MB", each.log)[1])
        for each in (candidate, on_the_machines_own)
    )
    assert shown == pytest.approx(expected, rel=0.1)


def test_a_bar_follows_the_loading(machine, candidate):
    machine.assert_bars_end_full()
    loads = [bar for bar in machine.bars() if "loading" in bar["title"].lower()]
    assert any(sum(map(bool, bar["counts"])) > 1 for bar in loads), loads


def test_both_outputs_hold_the_image(machine, candidate):
    assert validate_layout(machine.folder / "layout") == {INDEX: 1, MANIFEST: 1, CONFIG: 1}
    with tarfile.open(machine.folder / "image.tar") as archive:
        [entry] = json.load(archive.extractfile("manifest.json"))
        config = json.load(archive.extractfile(entry["Config"]))
    assert (machine.folder / "layout" / entry["Config"]).exists()
    assert fingerprint(config["rootfs"]["diff_ids"], config["config"]) == (
        candidate.image.fingerprint
    )


def test_building_again_reuses_the_image(machine, candidate):
    again = machine.build(candidate.project)
    assert again.document == candidate.document
    assert "Nothing has changed" in again.log


def test_a_gpu_by_cdi_earns_the_release_tags(engine, candidate, registry, tmp_path):
    machine = Machine(engine, tmp_path)
    refused = candidate.project.run("build", "--require-gpu", **machine.variables)
    assert refused.returncode == 3, refused.stderr
    with engine.gpu():
        pushing = ["--push", f"--repository={registry.host}/jax"]
        built = machine.build(candidate.project, "--require-gpu", *pushing)
    assert built.document["images"][0]["level"] == "verified"
    assert "--device nvidia.com/gpu=all" in built.log
    assert registry.tags("jax") == release_tags(candidate.image)
    machine.assert_bars_end_full()


@pytest.mark.parametrize(
    ("builder", "kind"), [("layers", "referrers_registry"), ("dockerfile", "registry")]
)
def test_an_image_with_apt_goes_from_build_to_catalog(
    engine, base, apt_mirror, builder, kind, request, tmp_path
):
    registry = request.getfixturevalue(kind)
    engine.reach(registry)
    repository = f"--repository={registry.host}/jax"
    lean = builder == "dockerfile"
    project = SmallProject.create(tmp_path, {"apt": ["made-up"]}, base=base, lean=lean)
    here, elsewhere = (Machine(engine, tmp_path / name) for name in ("here", "elsewhere"))
    here.folder.mkdir()
    elsewhere.folder.mkdir()

    built = here.build(project, f"--engine={builder}", **apt_mirror)
    assert here.build(project, f"--engine={builder}", **apt_mirror).document == built.document
    [pushed] = here.run(project, "push", repository)["images"]
    assert registry.tags("jax") == [f"{STEM}-candidate"]
    here.assert_bars_end_full()

    reference = f"{registry.host}/jax@{pushed['digest']}"
    remove_image(engine.client, built.image.id)
    assert built.image.id not in engine.client.api.images(quiet=True)
    with engine.gpu():
        report = elsewhere.run(project, "verify", reference, "--require-gpu")
    pulled = get_image(engine.client, reference)
    assert pulled.fingerprint == report["fingerprint"] == built.image.fingerprint
    assert run_in(engine.client, pulled, "cat /usr/share/made-up").stdout == "installed\n"
    remove_image(engine.client, pulled.id)

    assert project.run("promote", reference, **here.variables).returncode == 1
    (tmp_path / "report.json").write_text(json.dumps(report))
    here.run(project, "attest", reference, "report.json")
    here.run(project, "promote", reference)
    for tag in release_tags(built.image):
        assert registry.digest("jax", tag) == pushed["digest"]
    [listed] = here.run(project, "catalog", repository)["images"]
    assert (listed["status"], listed["digest"]) == ("released", pushed["digest"])
    assert validate_repository(registry, "jax")[RECEIPT_TYPE] == 1
