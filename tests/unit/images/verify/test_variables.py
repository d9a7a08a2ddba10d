import pytest

from support.made_up_stack import assert_failed, assert_passed

AS_THE_RUNNER_DOES = ("--require-gpu",)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PATH", "/usr/bin"),
        ("LD_LIBRARY_PATH", "/usr/local/nvidia/lib:/usr/local/cuda/lib64"),
        ("NVIDIA_VISIBLE_DEVICES", None),
        ("NVIDIA_DRIVER_CAPABILITIES", "utility"),
        ("NVIDIA_DRIVER_CAPABILITIES", "compute"),
        ("NVIDIA_REQUIRE_CUDA", ""),
        ("NVIDIA_REQUIRE_CUDA", "cuda>=11.8"),
        ("JAX_PLATFORMS", None),
        ("JAX_PLATFORMS", "cpu"),
        ("JAX_PLATFORMS", "cuda"),
        ("JAX_PLATFORM_NAME", "cpu"),
        ("CUDA_VISIBLE_DEVICES", ""),
    ],
)
def test_a_wrong_variable_is_named(stack, name, value):
    assert_failed(stack.check("environment", *AS_THE_RUNNER_DOES, **{name: value}), name)


def test_what_a_gpu_runtime_changes_is_no_fault(stack, tmp_path):
    (tmp_path / "libcuda.so.1").touch()
    folders = f":/usr/local/nvidia/lib64/:/.singularity.d/libs:/usr/lib/wsl/lib:{tmp_path}"
    changed = {"LD_LIBRARY_PATH": folders, "NVIDIA_VISIBLE_DEVICES": "void"}
    assert_passed(stack.check("environment", *AS_THE_RUNNER_DOES, **changed))


def test_trying_an_image_by_hand_on_the_cpu_only_warns(stack):
    assert_passed(stack.check("environment", JAX_PLATFORMS="cpu"), warning="JAX_PLATFORMS")


def test_preallocation_must_be_off_beside_torch(stack):
    stack.lock(torch_mode="shared")
    assert_failed(stack.check("environment"), "XLA_PYTHON_CLIENT_PREALLOCATE")
    assert_passed(stack.check("environment", XLA_PYTHON_CLIENT_PREALLOCATE="false"))


def test_user_site_packages_must_be_off(stack):
    settings = stack.folder / "pyvenv.cfg"
    settings.write_text(settings.read_text().replace("packages = false", "packages = true"))
    assert_failed(stack.check("environment", PYTHONNOUSERSITE=None), "PYTHONNOUSERSITE")


def test_a_jax_that_knows_no_cuda_backend_needs_the_older_variable(stack):
    stack.install("jax", "0.3.10")
    stack.lock()

    def check(**variables):
        return stack.check("environment", *AS_THE_RUNNER_DOES, **variables)

    assert_passed(check(JAX_PLATFORMS=None, JAX_PLATFORM_NAME="gpu"))
    assert_failed(check(JAX_PLATFORMS=None), "JAX_PLATFORM_NAME")
    assert_failed(check(JAX_PLATFORM_NAME="gpu"), "JAX_PLATFORMS is 'cuda,cpu'")
