"""Errors as real stacks gave them: which are the image's or the machine's, and which nobody's."""

import pytest

from jaxbake.compat import cuda_versions, facts, find_gpu, gpu_names
from jaxbake.compat.gpu_sizes import gpu_size
from jaxbake.compat.tables import read_data
from jaxbake.compat.versions import numbers
from jaxbake.verify.simulator.blame import driver_lacks, find_blame
from jaxbake.verify.simulator.drivers import driver_releases, release_of_driver
from jaxbake.verify.simulator.model import ImageContents, RealLibrary, SimulatedMachine, TrialResult

MACHINE = SimulatedMachine(find_gpu("H100"), "525.60.13")
NO_ALL_TO_ALL = "missing libnccl.so.2 ncclAlltoAll"
FATAL = "2026-01-01 10:00:00.1: F external/xla/xla/service/gpu/nvptx_compiler.cc:619] "
NO_SUCH_GPU = "ptxas fatal   : Value 'sm_90a' is not defined for option 'gpu-name'"


def image(without="", **variables):
    libraries = {
        family: RealLibrary(soname=soname, path="", version=version, from_wheel=True, exports=[])
        for family, soname, version in [
            ("cudart", "libcudart.so.12", "12.8.90"),
            ("cublas", "libcublas.so.12", "12.8.5.5"),
            ("cudnn", "libcudnn.so.9", "9.10.2.21"),
            ("nccl", "libnccl.so.2", "2.27.5"),
        ]
        if family != without
    }
    packages = {
        "jax": "0.10.2",
        "jaxlib": "0.10.2",
        "nvidia-nccl-cu12": "2.27.5",
        "nvidia-cuda-nvcc-cu12": "12.8.93",
        "nvidia-nvjitlink-cu12": "12.1.105",
        "nvidia-cusparse-cu12": "12.0.0.76",
    }
    return ImageContents(packages=packages, cuda_major=12, libraries=libraries, variables=variables)


def result(text="INTERNAL", workload="elementwise", ending="raised", **more):
    return TrialResult(machine=0, workload=workload, ending=ending, text=text, **more)


@pytest.mark.parametrize(
    ("broken", "named"),
    [
        (
            result("NCCL operation ncclAlltoAll(a, b) failed", journal=[NO_ALL_TO_ALL]),
            ["ncclAlltoAll", "nvidia-nccl-cu12 2.27.5", "nvidia-nccl-cu12 2.28.3 or later"],
        ),
        (result(module="absl"), ["absl-py"]),
        (result("ptxas too old. Falling back"), ["nvidia-cuda-nvcc-cu12 12.8.93", "`gpus:`"]),
        (result(ending="crashed", log=FATAL + NO_SUCH_GPU), ["nvidia-cuda-nvcc-cu12 12.8.93"]),
        (result("nvJitLink error: ERROR_UNRECOGNIZED_OPTION"), ["nvidia-nvjitlink-cu12 12.1.105"]),
        (result("libdevice not found at ./libdevice.10.bc"), ["install nvidia-cuda-nvcc-cu12"]),
        (
            result(log="/lib/libcusparse.so.12: undefined symbol: __nvJitLinkCreate_12_8, version"),
            ["__nvJitLinkCreate_12_8", "nvidia-nvjitlink-cu12 12.1.105"],
        ),
        (result(journal=["runtime 13.0"]), ["lacks CUDA 13", "driver 580.65.06"]),
        (result(journal=["ptx 8.7"]), ["lacks PTX 8.7", "driver 570.26"]),
        (result(journal=["architecture sm_80"]), ["code for sm_80"]),
        (
            result(workload="start", log="Outdated cuSPARSE installation found."),
            ["nvidia-cusparse-cu12 12.0.0.76"],
        ),
    ],
)
def test_evidence_names_the_package_and_the_fix(broken, named):
    blame = find_blame(broken, MACHINE, image())
    assert [words for words in named if words not in f"{blame.cause} {blame.fix}"] == []


@pytest.mark.parametrize(
    "broken",
    [
        result("the process ended with SIGSEGV", ending="crashed"),
        result(ending="crashed", log=f"W0000 a warning: {NO_SUCH_GPU}\n{FATAL}Check failed"),
        result(journal=[NO_ALL_TO_ALL]),  # looked for, but the error is another
        result("nvmlNew failed", journal=["missing libnvidia-ml.so.1 nvmlNew"]),
        result(journal=["attribute 132"]),  # a suspect, until a newer driver passes
        result(journal=["architecture sm_0"]),
        result(module="jax._src.pallas.moved"),
    ],
)
def test_what_may_be_a_gap_is_nobodys_fault(broken):
    assert find_blame(broken, MACHINE, image()) is None


@pytest.mark.parametrize(
    ("name", "hiding", "harmless"),
    [
        ("JAX_PLATFORMS", "cpu,cuda", "cuda,cpu"),
        ("JAX_PLATFORM_NAME", "cpu", "gpu"),
        ("CUDA_VISIBLE_DEVICES", "", "0"),
    ],
)
def test_a_variable_that_hides_the_gpu_is_named(name, hiding, harmless):
    broken = result(workload="start")
    assert f"{name}={hiding}," in find_blame(broken, MACHINE, image(**{name: hiding})).cause
    assert find_blame(broken, MACHINE, image(**{name: harmless})) is None


def test_a_missing_library_is_named_but_nccl_is_optional():
    assert "nvidia-cudnn-cu12" in find_blame(result(), MACHINE, image(without="cudnn")).fix
    assert find_blame(result(), MACHINE, image(without="nccl")) is None


def test_only_what_some_driver_has_is_a_suspect():
    calls = ("cuGraphAddNode", "cuNeverHeardOf")
    journal = [
        *(f"missing libcuda.so.1 {call}" for call in calls),
        "attribute 132",
        "attribute 999",
    ]
    lacks = [(lack.what, lack.release.cuda) for lack in driver_lacks(result(journal=journal))]
    assert lacks == [("device attribute 132", "12.1"), ("cuGraphAddNode", "12.2")]


def test_every_release_from_cuda_11_has_a_driver():
    """After a release is added to the facts, tools/write_driver_facts.py mends this."""
    wanted = sorted((each for each in cuda_versions() if numbers(each) >= (11,)), key=numbers)
    assert [release.cuda for release in driver_releases()] == wanted


@pytest.mark.parametrize(
    ("driver", "cuda", "ptx"),
    [
        ("450.80.02", "11.0", (7, 0)),
        ("560", "12.6", (8, 5)),
        ("570.26", "12.8", (8, 7)),
        ("580", "13.0", (9, 0)),
    ],
)
def test_a_driver_has_the_ptx_of_its_release(driver, cuda, ptx):
    assert (release_of_driver(driver).cuda, release_of_driver(driver).ptx) == (cuda, ptx)


def test_the_sizes_agree_with_the_list_of_gpus():
    sizes = read_data("gpu_sizes")
    assert list(sizes["architectures"]) == list(facts().architectures)
    assert set(sizes["gpus"]) <= set(gpu_names())
    for capability, row in sizes["architectures"].items():
        assert find_gpu(row["like"]).compute_capability == capability
    assert gpu_size(find_gpu("RTX 3060")) == gpu_size(find_gpu("A10"))
