import pytest

from jaxbake.lock.store import dump_lock
from jaxbake.resolve.environment.devel import architecture_for
from jaxbake.spec.environment import image_environment


def toolchain(lock):
    return {package.name: package.version for package in lock.toolchain}


def test_nvcc_is_the_cells_release_with_a_gcc_that_it_accepts(plan):
    lock = plan("12.1", jax="0.4.28", torch="2.1.2", flavor="devel", gpus=["H100", "A100"]).lock
    found = toolchain(lock)
    assert (found["cuda-nvcc-impl"], found["gxx"]) == ("12.1.1", "11.4.0")
    assert (lock.main.versions["setuptools"], lock.main.versions["ninja"]) == ("69.5.1", "1.13.0")
    assert "pkg_resources" in lock.main.held["setuptools"]
    assert image_environment(lock)["TORCH_CUDA_ARCH_LIST"] == "8.0;9.0"


def test_an_extra_that_the_channel_has_for_another_release_only_is_left_out(plan):
    assert "cuda-cuobjdump" in toolchain(plan("12.8", flavor="devel").lock)
    assert "cuda-cuobjdump" not in toolchain(plan("12.1", jax="0.4.28", flavor="devel").lock)


def test_without_named_gpus_it_compiles_for_the_envelope(plan):
    lock = plan("12.8", flavor="devel").lock
    assert {"8.0", "9.0"} <= set(lock.devel.architectures)
    assert set(lock.devel.architectures) <= set(lock.envelope.compute_capabilities)
    assert lock.main.versions["nvidia-curand-cu12"].startswith("10.3.9.")  # that of CUDA 12.8


@pytest.mark.parametrize(
    ("capability", "cuda", "entry"), [("9.0", "12.1", "9.0"), ("10.0", "12.3", "9.0+PTX")]
)
def test_a_gpu_newer_than_nvcc_gets_ptx(capability, cuda, entry):
    assert architecture_for(capability, cuda) == entry


def test_a_release_without_nvcc_is_refused_with_those_that_have_one(plan):
    refused = plan("12.3", jax="0.4.28", flavor="devel")
    assert refused.findings[0].rule == "no-nvcc"
    assert "only for: 12.1, 12.8" in refused.findings[0].message
    assert (refused.nearest["cuda"], refused.nearest["flavor"]) == ("12.1", "devel")


def test_with_system_libraries_the_base_has_the_compilers(plan):
    lock = plan("12.8", flavor="devel", libraries="system").lock
    assert "-devel-" in lock.base.reference
    assert not lock.toolchain
    assert "ninja" in lock.main.versions
    assert image_environment(lock)["CUDA_HOME"] == "/usr/local/cuda"


def test_a_separate_torch_of_another_release_is_warned_of(plan):
    planned = plan("12.8", torch="2.1.2", torch_mode="separate", flavor="devel", python="3.10")
    assert "nvcc-not-torchs" in [finding.rule for finding in planned.findings]
    assert planned.lock.torch.versions["setuptools"] == "69.5.1"


def test_a_runtime_image_has_none_of_it(plan):
    lock = plan("12.8").lock
    assert b'"devel"' not in dump_lock(lock)
    assert "CUDA_HOME" not in image_environment(lock)
