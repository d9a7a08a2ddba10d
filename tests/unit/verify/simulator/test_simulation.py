"""`simulate` with its real scripts and stand-ins, on this host. Only JAX's part is made up."""

import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from jaxbake.cache.pruning import FOREIGN, cache_sizes, prune_cache
from jaxbake.compat import find_gpu
from jaxbake.lock.locate import locate_wheels
from jaxbake.platforms import AMD64
from jaxbake.progress import Progress
from jaxbake.runtime.model import Outcome
from jaxbake.verify.simulator import compiler, stand_ins
from jaxbake.verify.simulator.simulation import SimulatedMachine, simulate
from support.native import cuda_library, shared_library

pytestmark = pytest.mark.network  # for the compiler, until the cache has it

# Each workload makes the calls that XLA would. `changed` replaces some.
WORKLOADS = """
import collections, ctypes, os
def call(library, name, *arguments):
    function = getattr(ctypes.CDLL(library), name, None)
    if not function or function(*arguments):
        raise RuntimeError(name + "(...) failed")
    return "done", "it ran"
launch = lambda sm: call("libcuda.so.1", "cuLaunchKernel", *[0] * 8)
attribute = lambda n: call("libcuda.so.1", "cuDeviceGetAttribute", None, n, 0)
nccl = lambda name: lambda sm: call("libnccl.so.2", name)
WORKLOADS = collections.defaultdict(lambda: launch, {
    "all-reduce": nccl("ncclAllReduce"), "all-gather": nccl("ncclAllGather"),
    "reduce-scatter": nccl("ncclReduceScatter"), "all-to-all": nccl("ncclSend"),
    "resharding": nccl("ncclSend"), %s
})
"""
NCCL_CALLS = ("AllReduce", "AllGather", "ReduceScatter", "Send")
NCCL = "".join(f"__attribute__((weak)) int nccl{name}() {{ return 1; }}\n" for name in NCCL_CALLS)
NCCL += "int ncclGetVersion(int *version) { *version = 21903; return 0; }"
LIBRARIES = {
    "libcudart.so.12": ("cuda_runtime", "12.3.101"),
    "libcublas.so.12": ("cublas", "12.3.4.1"),
    "libcudnn.so.9": ("cudnn", "9.10.2.21"),
    "libnccl.so.2": ("nccl", "2.19.3"),
}


@dataclass
class Host:
    """An image's site-packages in a folder, and a `run` that starts a process."""

    folder: Path
    changed: str = ""
    jobs: list = field(default_factory=list)

    def install(self, name, version):
        (self.folder / f"site/{name}-{version}.dist-info").mkdir(parents=True)

    def add_stack(self, jax="0.6.2", system=False, without=""):
        for name in ("jax", "jaxlib", "jax_cuda12_pjrt"):
            self.install(name, jax)
        (self.folder / "site/jax.py").touch()
        for soname, (name, version) in LIBRARIES.items():
            if name == without:
                continue
            path = self.folder / ("system" if system else f"site/nvidia/{name}/lib") / soname
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(cuda_library(soname, version, extra=NCCL if name == "nccl" else ""))
            if not system:
                self.install(f"nvidia_{name}_cu12", version)

    def run(self, job):
        self.jobs.append(job)
        for name, content in job.files.items():
            if name.endswith("/workloads.py"):
                content = (WORKLOADS % self.changed).encode()
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_bytes(content if isinstance(content, bytes) else content.read_bytes())
        own = {"PYTHONPATH": self.folder / "site", "LD_LIBRARY_PATH": self.folder / "system"}
        command = [job.command[0], "-S", *job.command[1:]]
        done = subprocess.run(
            command, env={**own, **job.environment}, capture_output=True, text=True
        )
        return Outcome(done.returncode, done.stdout, done.stderr)

    def simulate(self, gpu="A100", driver="525.60.13"):
        machines = [SimulatedMachine(find_gpu(gpu), driver)]
        folder = str(self.folder / "simulator")
        checks = simulate(self.run, machines, AMD64, Progress(), sys.executable, folder)
        assert all("simulated" in check.detail and not check.needs_gpu for check in checks)
        return {check.name.removeprefix(f"simulated:{gpu}").strip(":"): check for check in checks}


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def others(checks):
    return {name: check.status for name, check in checks.items() if check.status != "passed"}


def test_a_sound_stack_passes_what_the_gpu_has(host):
    host.add_stack()
    checks = host.simulate()
    assert others(checks) == {}
    assert "matmul-bf16" in checks and "matmul-fp8" not in checks
    assert [job.user for job in host.jobs] == ["12345:12345"] * 2


def test_a_crash_loses_no_other_result_and_fails_nothing(host):
    host.add_stack()
    host.changed = '"matmul-f64": lambda sm: os.abort()'
    checks = host.simulate()
    assert others(checks) == {"matmul-f64": "skipped"}
    assert "SIGABRT" in checks["matmul-f64"].detail


def test_a_workload_that_does_not_reach_its_call_does_not_pass(host):
    host.add_stack()
    host.changed = '"all-reduce": launch, "pallas": lambda sm: ("done", "it ran")'
    assert others(host.simulate()) == {"all-reduce": "skipped", "pallas": "skipped"}


@pytest.mark.parametrize(
    ("system", "named"), [(False, "nvidia-nccl-cu12 2.19.3"), (True, "NCCL 2.19.3 (/")]
)
def test_a_call_that_the_real_library_lacks_fails(host, system, named):
    host.add_stack(system=system)
    host.changed = '"all-to-all": nccl("ncclAlltoAll")'
    checks = host.simulate()
    assert others(checks) == {"all-to-all": "failed"}
    assert named in checks["all-to-all"].detail


def test_without_nccl_the_collectives_are_skipped(host):
    host.add_stack(without="nccl")
    collectives = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all", "resharding")
    assert others(host.simulate()) == dict.fromkeys(collectives, "skipped")


def test_the_driver_that_is_named_is_the_first_on_which_it_passes(host):
    host.add_stack()
    host.changed = (
        '"start": lambda sm: attribute(132) and call("libcuda.so.1", "cuGraphAddNode", None)'
    )
    start = host.simulate()["start"]
    assert start.status == "failed"
    assert "cuGraphAddNode" in start.detail and "use driver 535.54.03 or later" in start.detail
    assert others(host.simulate(driver="535")) == {}


def test_a_driver_is_not_blamed_where_a_newer_one_fails_too(host):
    host.add_stack()
    host.changed = '"pallas": lambda sm: attribute(132) and 1 / 0'
    assert others(host.simulate()) == {"pallas": "skipped"}


def test_a_call_that_the_driver_has_is_no_suspect(host):
    """It is refused to a caller that names too old a version of CUDA."""
    host.add_stack()
    asked = 'b"cuGraphUpload", ctypes.byref(ctypes.c_void_p()), 11000, 0'
    host.changed = f'"pallas": lambda sm: call("libcuda.so.1", "cuGetProcAddress", {asked})'
    assert others(host.simulate()) == {"pallas": "skipped"}
    assert len(host.jobs) == 2


def test_a_library_without_code_for_the_gpu_fails(host):
    host.add_stack()
    checks = host.simulate("B200", "535")
    assert others(checks) == {"libraries": "failed"}
    assert "libcublas.so.12 of nvidia-cublas-cu12 12.3.4.1" in checks["libraries"].detail


@pytest.mark.parametrize(
    ("jax", "driver", "reason"),
    [
        ("0.4.24", "525", "needs JAX 0.4.25"),
        (None, "525", "CUDA plugin"),
        ("0.6.2", "440.33", "before 450"),
    ],
)
def test_what_it_cannot_play_is_skipped_with_the_reason(host, jax, driver, reason):
    if jax:
        host.add_stack(jax)
    [check] = host.simulate("V100", driver).values()
    assert check.status == "skipped" and reason in check.detail


def test_with_no_compiler_to_be_had_it_is_skipped(host, monkeypatch, tmp_path):
    host.add_stack()
    (empty := tmp_path / "index").mkdir()
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_INDEX_URL", empty.as_uri())
    monkeypatch.setenv("JAXBAKE_CACHE", str(tmp_path / "cache"))
    [check] = host.simulate().values()
    assert check.status == "skipped" and "ziglang" in check.detail


def test_a_warm_cache_needs_no_compiler_and_is_pruned_as_jaxbakes_own(monkeypatch, tmp_path):
    monkeypatch.setenv("JAXBAKE_CACHE", str(tmp_path))
    monkeypatch.setattr(stand_ins, "compile_library", lambda *_: shared_library("libany.so"))
    cold = stand_ins.StandIns(AMD64, Progress()).nvml()
    monkeypatch.setattr(stand_ins, "compile_library", None)
    assert stand_ins.StandIns(AMD64, Progress()).nvml() == cold
    assert cache_sizes()["metadata"] > len(cold) and FOREIGN not in cache_sizes()
    assert prune_cache(spares_own=False).freed > len(cold)


def test_the_index_serves_each_pinned_compiler():
    for system, machine in compiler.WHEELS:
        wheel, cell = compiler.wheel_for(system, machine)
        assert wheel.file in locate_wheels([wheel], cell)[wheel.sha256]
