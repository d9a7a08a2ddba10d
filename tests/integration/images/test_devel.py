"""The default matrix's devel cell, on real wheels."""

import json

import pytest

from support.images import run_in
from support.real_images import real_cell

pytestmark = [
    pytest.mark.docker,
    pytest.mark.network,
    pytest.mark.real_wheels,
    pytest.mark.exhaustive,
]
AS_ON_A_CLUSTER = {"user": "12345", "read_only": True, "tmpfs": {"/tmp": "noexec"}}
TARGET = "/opt/devel/targets/x86_64-linux"
SITE = "/opt/python/lib/python3.10/site-packages"

# As flash-attn and its kin are made: setup.py, and torch's headers in the CUDA source itself.
PACKAGE = """set -e; mkdir /tmp/mine; cd /tmp/mine
cat >kernel.cu <<'END'
#include <cub/cub.cuh>
#include <curand_kernel.h>
#include <torch/extension.h>
__global__ void fill(float* out) { out[threadIdx.x] = threadIdx.x; }
int64_t size(torch::Tensor x) {
    if (x.is_cuda()) fill<<<1, 1>>>(x.data_ptr<float>());
    return x.numel();
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("size", &size); }
END
cat >setup.py <<'END'
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="mine", ext_modules=[CUDAExtension("mine", ["kernel.cu"])],
      cmdclass={"build_ext": BuildExtension})
END
pip install --no-build-isolation --no-index . >&2
cd /; python -c 'import torch, mine; print(mine.size(torch.zeros(3)))'
"""


@pytest.fixture(scope="module")
def image(request, docker_client, bootstrap):
    with real_cell(docker_client, request.config.getoption("devel_image"), "FLAVOR=devel") as image:
        yield image


def checks(client, image, only, script="true", **options):
    run = run_in(client, image, f"{script}; jaxbake-verify --json --only {only}", **options)
    return {check["name"]: check for check in json.loads(run.stdout)["checks"]}


def test_any_user_compiles_on_a_read_only_root(docker_client, image):
    found = checks(docker_client, image, "nvcc,kernel,extension,toolchain", **AS_ON_A_CLUSTER)
    for name in ("nvcc", "kernel:A100", "extension", "toolchain"):
        assert found[name]["status"] == "passed", found[name]["detail"]
    assert f"{SITE}/nvidia/cuda_nvcc/bin/ptxas" in found["toolchain"]["detail"]


def test_pip_builds_a_package_of_torch_kernels(docker_client, image):
    run = run_in(docker_client, image, PACKAGE, seconds=1800)
    assert run.stdout == "3\n", run.stderr


@pytest.mark.parametrize(
    ("script", "check", "culprit"),
    [
        ("unset CUDA_HOME", "nvcc", "CUDA_HOME"),
        ("rm /opt/python/bin/ninja", "nvcc", "ninja"),
        ("rm /opt/devel/bin/ptxas", "nvcc", "finds no ptxas"),
        (f"rm {TARGET}/include/nccl.h", "kernel:A100", "nccl.h"),
        (f"rm {TARGET}/lib/libcudnn.so", "kernel:A100", "-lcudnn"),
        (
            f"cp --remove-destination {TARGET}/lib/libcudart.so.12 /opt/devel/lib",
            "kernel:A100",
            "/opt/devel/lib/libcudart.so.12 is mapped in place",
        ),
        ("export TORCH_CUDA_ARCH_LIST=7.0", "extension", "no code for A100"),
    ],
)
def test_a_broken_toolkit_is_named(docker_client, image, script, check, culprit):
    found = checks(docker_client, image, check, script)[check]
    assert found["status"] == "failed"
    assert culprit in found["detail"]
