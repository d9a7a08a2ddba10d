import pytest

from support.made_up_stack import assert_failed, assert_passed

PTXAS = """#!/bin/sh
case $1 in
    --version) echo 'Cuda compilation tools, release 12.6, V12.6.85';;
    -arch=sm_100*|-arch=sm_90a) echo "Value '${1#*=}' is not defined" >&2; exit 1;;
esac
"""
LIBDEVICE = "nvvm/libdevice/libdevice.10.bc"


@pytest.fixture
def wheel_folder(stack):
    folder = stack.site / "nvidia/cuda_nvcc"
    files = {"nvidia/cuda_nvcc/bin/ptxas": PTXAS, f"nvidia/cuda_nvcc/{LIBDEVICE}": b"BC\xc0\xde"}
    stack.install("nvidia-cuda-nvcc-cu12", "12.6.85", files=files)
    (folder / "bin/ptxas").chmod(0o755)
    choice = f"import os; cuda_path = os.environ.get('CUDA_ROOT', {str(folder)!r})"
    stack.install("jax", "0.6.2", files={"jax/__init__.py": "", "jax/_src/lib.py": choice})
    return folder


@pytest.fixture
def other_toolkit(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/ptxas").write_text(PTXAS)
    (tmp_path / "bin/ptxas").chmod(0o755)
    return tmp_path


def test_cuda_root_leading_elsewhere_is_named(stack, wheel_folder, other_toolkit):
    assert_failed(stack.check("toolchain", CUDA_ROOT=str(other_toolkit)), "CUDA_ROOT names it")


def test_a_ptxas_on_the_path_matters_only_to_an_old_xla(stack, wheel_folder, other_toolkit):
    path = str(other_toolkit / "bin")
    assert_passed(stack.check("toolchain", PATH=path))
    stack.install("jaxlib", "0.4.25")
    assert_failed(stack.check("toolchain", PATH=path), f"{path}/ptxas", "PATH")


@pytest.mark.parametrize("tool", ["bin/ptxas", LIBDEVICE])
def test_a_missing_or_empty_tool_is_named(stack, wheel_folder, tool):
    (wheel_folder / tool).write_bytes(b"")
    assert_failed(stack.check("toolchain"), wheel_folder / tool)
    (wheel_folder / tool).unlink()
    assert_failed(stack.check("toolchain"), wheel_folder / tool)


def test_ptxas_must_know_each_named_gpu(stack, wheel_folder):
    stack.lock(gpus=[{"name": "B200", "compute_capability": "10.0"}])
    assert_failed(stack.check("toolchain"), "ptxas 12.6.85", "B200", "sm_100a")


def test_ptxas_must_know_the_architecture_that_this_xla_asks_for(stack, wheel_folder):
    stack.lock(gpus=[{"name": "H100", "compute_capability": "9.0"}])
    stack.install("jaxlib", "0.4.24")
    assert_failed(stack.check("toolchain"), "H100", "sm_90a")
    stack.install("jaxlib", "0.4.13")
    assert_passed(stack.check("toolchain"))
