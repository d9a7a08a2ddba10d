"""What the tests with a daemon take from inside jaxbake, where no command does as well.

When that code moves, only this file follows it.
"""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from jaxbake.assemble.base.apt import install_packages
from jaxbake.assemble.base.choice import obtain_base
from jaxbake.assemble.downloads import cached_path, download, missing_files
from jaxbake.cache.stamps import DOWNLOADS, admit
from jaxbake.compat import find_gpu
from jaxbake.doctor import probe_image
from jaxbake.oci.blobs import find_layer
from jaxbake.oci.registry.documents import Manifest
from jaxbake.oci.registry.repository import Repository
from jaxbake.owner import remove_path
from jaxbake.places import cache_dir
from jaxbake.platforms import AMD64
from jaxbake.progress import Progress
from jaxbake.runtime.choice import open_runtime, runtime_for
from jaxbake.runtime.model import Job
from jaxbake.verify.simulator.simulation import SimulatedMachine, simulate
from support.uploads import upload_blobs
from support.world import cell

# jaxbake with other shipped files, and with a made-up GPU if STAND_IN_GPU is set. Made-up wheels
# have no XLA to simulate, which takes a container to find out: only LOOKS_FOR_XLA spends that.
LAUNCHER = """
import os, pathlib, jaxbake.places
jaxbake.places._PACKAGE = pathlib.Path(os.environ["STAND_IN_PACKAGE"])
if os.environ.get("STAND_IN_GPU"):
    from jaxbake.runtime.docker.containers import DockerRuntime, GpuAccess
    DockerRuntime.find_gpu = lambda *_: GpuAccess("--gpus all", {})
if not os.environ.get("LOOKS_FOR_XLA"):
    from jaxbake.verify import verification
    verification.simulate = lambda *_: []
if os.environ.get("RECORDED_STEPS"):  # a file, for a line of JSON about each step
    import contextlib, json
    from jaxbake.cli.progress import LogProgress
    @contextlib.contextmanager
    def step(self, title, total_bytes=None, shown=LogProgress.step):
        counts = []
        with shown(self, title, total_bytes):
            yield counts.append
        with open(os.environ["RECORDED_STEPS"], "a") as file:
            print(json.dumps({"title": title, "total": total_bytes, "counts": counts}), file=file)
    LogProgress.step = step
from jaxbake.cli.main import main
main()
"""


def make_bootstrap(platform=AMD64):
    """The id of the `bootstrap` base, which is made if Docker lacks it."""
    runtime = runtime_for(open_runtime(), platform.oci)
    return obtain_base(runtime, "bootstrap", platform, False, Progress()).image.id


def bootstrap_in(runtime):
    return obtain_base(open_runtime(name=runtime), "bootstrap", AMD64, False, Progress()).image


def push_image(image, reference):
    """With no gate, as any other client would."""
    name, _, tag = reference.rpartition(":")
    packed = image.pack(Progress())
    with Repository(name, writable=True) as repository:
        upload_blobs(repository, [*packed.layers, packed.config], lambda _: None)
        repository.set_tag(tag, Manifest(packed.manifest))
    return packed


def install_with_apt(image_id, packages):
    """The id of a child with these packages, as a cell's `apt` installs them."""
    runtime = open_runtime()
    return install_packages(runtime, runtime.store.find(image_id), packages).id


def run_script(runtime, image_id, script, user=None):
    """With a root that it may write to, and no network."""
    runtime = open_runtime(name=runtime)
    job = Job("running a test's script", ["/bin/sh", "-c", script], seconds=600, user=user)
    return runtime.run(runtime.store.find(image_id), job)


def doctors_evidence(image_id):
    return probe_image(image_id, None, {})


def simulated_checks(image_id, machines, changed=lambda job: job):
    """By name, for pairs of GPU and driver. `changed` may break the image for each job."""
    runtime = open_runtime()
    image = runtime.store.find(image_id)
    played = [SimulatedMachine(find_gpu(gpu), driver) for gpu, driver in machines]
    checks = simulate(lambda job: runtime.run(image, changed(job)), played, AMD64, Progress())
    return {check.name: check for check in checks}


def downloaded(files):
    """The paths in the cache of these files of a lock, which are fetched if need be."""
    download(missing_files(files), cell("12.3"), Progress())
    return [cached_path(file) for file in files]


def new_cache(folder, files):
    """A folder for JAXBAKE_CACHE that holds these files of a lock and nothing else."""
    (folder / DOWNLOADS).mkdir(parents=True)
    for path in downloaded(files):
        shutil.copy(path, folder / DOWNLOADS)
    return str(folder)


@contextmanager
def passing_cache():
    """A JAXBAKE_CACHE that shares the usual one's downloads, and whose layers go with it."""
    usual = cache_dir()
    folder = Path(tempfile.mkdtemp(dir=usual.parent))  # downloads are moved within one disk
    for kind in (DOWNLOADS, "metadata", "mutexes"):  # else two tests would write one download
        (usual / kind).mkdir(parents=True, exist_ok=True)
        (folder / kind).symlink_to(usual / kind)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("JAXBAKE_CACHE", str(folder))
            yield
    finally:
        remove_path(folder)


def rot_layer(diff_id):
    """Damage a cached layer as a failing disk would, with its stamp still true.

    Returns its path and the bytes that it had.
    """
    path = find_layer(diff_id).path
    sound = path.read_bytes()
    (rotten := path.with_suffix(".part")).write_bytes(sound[:-20] + bytes(20))
    admit(rotten, path)
    return path, sound
