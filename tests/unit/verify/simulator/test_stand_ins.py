"""The simulator's C, compiled as jaxbake compiles it, and called as XLA calls it."""

import _ctypes
import ctypes
import os
import struct
import subprocess
import sys
from ctypes import byref, c_int, c_size_t, c_void_p

import pytest

from jaxbake.compat import find_gpu
from jaxbake.platforms import AMD64
from jaxbake.progress import Progress
from jaxbake.verify.simulator.drivers import release_of_driver
from jaxbake.verify.simulator.inside.survey import exports_of
from jaxbake.verify.simulator.model import RealLibrary, SimulatedMachine
from jaxbake.verify.simulator.stand_ins import StandIns, library_settings, machine_settings
from support.native import fatbin

pytestmark = pytest.mark.network  # for the compiler, until the cache has it

STAND_INS = StandIns(AMD64, Progress())
INVALID_VALUE, INSUFFICIENT_DRIVER, NO_DEVICE, NO_CODE, PTX_TOO_NEW, NOT_FOUND = (
    1,
    35,
    100,
    209,
    222,
    500,
)


class Bench:
    """Loads stand-ins, and unloads them, since another test may ask the loader for libcuda."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch, self.loaded = folder, monkeypatch, []
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        self.set({"JAXBAKE_SIMULATOR_JOURNAL": str(folder / "journal")})

    def set(self, variables):
        for name, value in variables.items():
            self.monkeypatch.setenv(name, value)

    def load(self, content):
        (path := self.folder / f"library{len(self.loaded)}").write_bytes(content)
        self.loaded.append(ctypes.CDLL(str(path)))
        return self.loaded[-1]

    def driver(self, gpu="A100", driver="525.60.13"):
        self.set(machine_settings(SimulatedMachine(find_gpu(gpu), driver)))
        return self.load(STAND_INS.driver(release_of_driver(driver)))

    def library(self, family, soname, version, *exports):
        real = RealLibrary(
            soname=soname, path="", version=version, from_wheel=True, exports=exports
        )
        self.set(library_settings({family: real}))
        return self.load(STAND_INS.library(family, real))

    @property
    def journal(self):
        path = self.folder / "journal"
        return path.read_text().splitlines() if path.exists() else []


@pytest.fixture
def bench(tmp_path, monkeypatch):
    yield (bench := Bench(tmp_path, monkeypatch))
    for library in bench.loaded:
        _ctypes.dlclose(library._handle)


def answer(call, *arguments, kind=c_int):
    value = kind()
    assert call(byref(value), *arguments) == 0
    return value.value


def cubin(sm, only=False):
    abi, flags = (8, sm << 8) if sm >= 100 else (7, sm | only << 11)
    return struct.pack("<4s4xB31xQI12x", b"\x7fELF", abi, 64, flags)


def ptx(version, target):
    return f"// a comment\n.version {version}\n.target {target}\n.global .u32 counter;\n".encode()


@pytest.mark.parametrize(
    ("call", "without", "first"),
    [
        ("cuGetProcAddress", "450.80.02", "470.57.02"),
        ("cuGetProcAddress_v2", "470.57.02", "525.60.13"),
        ("cuMulticastCreate", "525.60.13", "530"),
    ],
)
def test_a_driver_has_a_call_only_from_its_release_on(bench, call, without, first):
    assert not hasattr(bench.driver(driver=without), call)
    assert hasattr(bench.driver(driver=first), call)


def test_a_driver_exports_the_calls_of_its_header_and_the_marker(bench):
    exported = exports_of(bench.folder / bench.driver()._name)
    assert exported == sorted([*release_of_driver("525").calls, "jaxbake_simulated"])


def test_an_attribute_is_refused_before_its_release(bench):
    multicast = 132
    assert bench.driver().cuDeviceGetAttribute(byref(c_int()), multicast, 0) == INVALID_VALUE
    assert answer(bench.driver(driver="530").cuDeviceGetAttribute, multicast, 0) == 0
    assert bench.journal == ["attribute 132"]


@pytest.mark.parametrize(
    ("gpu", "expected"),  # major, minor, multiprocessors, a block's shared memory, GiB
    [
        ("T4", (7, 5, 40, 64 << 10, 16)),
        ("H200", (9, 0, 132, 227 << 10, 141)),
        ("sm_90", (9, 0, 132, 227 << 10, 80)),
        ("sm_110", (11, 0, 148, 227 << 10, 270)),
    ],
)
def test_it_plays_the_named_gpu_and_says_that_it_is_simulated(bench, gpu, expected):
    cuda, name = bench.driver(gpu), ctypes.create_string_buffer(80)
    attributes = [answer(cuda.cuDeviceGetAttribute, each, 0) for each in (75, 76, 16, 97)]
    assert (*attributes, answer(cuda.cuDeviceTotalMem_v2, 0, kind=c_size_t) >> 30) == expected
    assert cuda.cuDeviceGetName(name, 80, 0) == 0
    assert name.value.decode() == f"NVIDIA {gpu.replace('sm_90', 'H100')} (simulated)"
    assert answer(cuda.cuDriverGetVersion) == 12000


def test_the_variable_hides_devices(bench):
    cuda = bench.driver()
    assert (cuda.cuInit(0), answer(cuda.cuDeviceGetCount)) == (0, 2)
    bench.set({"CUDA_VISIBLE_DEVICES": ""})
    assert cuda.cuInit(0) == NO_DEVICE


@pytest.mark.parametrize(
    ("gpu", "code", "status", "journal"),
    [
        ("A10", cubin(80), 0, []),
        ("A100", cubin(86), NO_CODE, ["architecture sm_86"]),
        ("H100", cubin(80), NO_CODE, ["architecture sm_80"]),
        ("H100", cubin(90, only=True), 0, []),
        ("B300", cubin(100), 0, []),
        ("RTX 5090", cubin(100), NO_CODE, ["architecture sm_100"]),
        ("H100", ptx("8.0", "sm_80"), 0, []),
        ("H100", ptx("8.1", "sm_80"), PTX_TOO_NEW, ["ptx 8.1"]),
        ("V100", ptx("8.0", "sm_80"), NO_CODE, ["architecture sm_80"]),
        ("B200", ptx("8.0", "sm_90a"), NO_CODE, ["architecture sm_90"]),
        ("A100", fatbin("sm_70", "sm_80", "sm_90"), 0, []),
        ("B200", fatbin("sm_80", "compute_90"), 0, []),
        ("B200", fatbin("sm_80", "sm_90a"), NO_CODE, ["architecture sm_90"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_loads_only_code_that_the_machine_can_run(bench, gpu, code, status, journal):
    assert bench.driver(gpu).cuModuleLoadData(byref(c_void_p()), code) == status
    assert bench.journal == journal


def test_a_module_has_only_the_globals_that_it_names(bench):
    cuda, address, size = bench.driver(), byref(c_void_p()), byref(c_size_t())
    module = c_void_p(answer(cuda.cuModuleLoadData, ptx("8.0", "sm_80"), kind=c_void_p))
    assert cuda.cuModuleGetGlobal_v2(address, size, module, b"counter") == 0
    assert cuda.cuModuleGetGlobal_v2(address, size, module, b"nvshmem") == NOT_FOUND


def test_a_launch_is_recorded_unless_it_wants_too_much_shared_memory(bench):
    launch = bench.driver("T4").cuLaunchKernel
    assert launch(None, 1, 1, 1, 32, 1, 1, 64 << 10) == 0
    assert launch(None, 1, 1, 1, 32, 1, 1, 65 << 10) == INVALID_VALUE
    assert bench.journal == ["launch kernel", f"shared {65 << 10}"]


def test_a_call_is_found_by_the_version_that_the_caller_knows(bench):
    cuda = bench.driver()
    for version, name in ((11030, "cuCtxCreate_v2"), (12000, "cuCtxCreate_v3")):
        found = c_void_p()
        assert cuda.cuGetProcAddress(b"cuCtxCreate", byref(found), version, 0) == 0
        assert found.value == ctypes.cast(getattr(cuda, name), c_void_p).value
    assert cuda.cuGetProcAddress(b"cuMulticastCreate", byref(found), 12010, 0) == NOT_FOUND


@pytest.mark.parametrize(("driver", "status"), [("470.57.02", INSUFFICIENT_DRIVER), ("525", 0)])
def test_a_runtime_needs_a_driver_of_its_major(bench, driver, status):
    bench.driver(driver=driver)
    calls = ("cudaGetDeviceCount", "cudaRuntimeGetVersion")
    runtime = bench.library("cudart", "libcudart.so.12", "12.8.90", *calls)
    assert answer(runtime.cudaRuntimeGetVersion) == 12080
    assert runtime.cudaGetDeviceCount(byref(c_int())) == status


def test_a_library_exports_what_the_real_one_does_and_records_its_calls(bench):
    nccl = bench.library("nccl", "libnccl.so.2", "2.27.5", "ncclGetVersion", "ncclSend")
    # ncclCommCount is in its source, and must not show.
    assert exports_of(bench.folder / nccl._name) == [
        "jaxbake_simulated",
        "ncclGetVersion",
        "ncclSend",
    ]
    assert (answer(nccl.ncclGetVersion), nccl.ncclSend()) == (22705, 0)
    assert bench.journal == ["call ncclSend"]


@pytest.mark.parametrize(("version", "code"), [("8.9.6.50", 8906), ("9.10.2.21", 91002)])
def test_cudnn_reports_the_real_version(bench, version, code):
    assert (
        bench.library("cudnn", "libcudnn.so.9", version, "cudnnGetVersion").cudnnGetVersion()
        == code
    )


def test_the_preloaded_library_shows_the_device_file_and_records_missing_calls(bench):
    (preload := bench.folder / "preload").write_bytes(STAND_INS.preload())
    script = f"""
import ctypes, os, stat
assert stat.S_ISCHR(os.stat("/dev/nvidiactl").st_mode) and os.access("/dev/nvidiactl", os.R_OK)
assert os.path.exists("/dev/nvidia0") and not os.path.exists("/dev/nvidiactl2")
cuda = ctypes.CDLL("{bench.driver()._name}")
assert hasattr(cuda, "cuInit") and not hasattr(cuda, "cuMulticastCreate")
assert not hasattr(ctypes.CDLL("libm.so.6"), "cuInit")
"""
    environment = {**os.environ, "LD_PRELOAD": str(preload)}
    subprocess.run([sys.executable, "-Sc", script], env=environment, check=True)
    assert bench.journal == ["missing libcuda.so.1 cuMulticastCreate"]


@pytest.mark.parametrize(
    ("gpu", "name"),
    [("sm_90", "H100"), ("H20", "H20"), ("4090", "GeForce RTX 4090"), ("A6000", "RTX A6000")],
)
def test_a_device_has_the_name_of_a_real_one(gpu, name):
    settings = machine_settings(SimulatedMachine(find_gpu(gpu), "580"))
    assert settings["JAXBAKE_SIMULATOR_GPU"] == name
