"""The GPU's workloads on the CPU, with real packages: the oldest Python and the newest JAX."""

import json
import os
import subprocess
import sys

import pytest
from uv import find_uv_bin

from support.made_up_stack import VERIFIER, assert_failed, assert_passed, checks_of, run_verifier
from support.native import driver_files, driver_variables, gpu
from support.real_packages import conda_install

pytestmark = [pytest.mark.network, pytest.mark.real_wheels]

KINDS = ("matmul", "half-precision matmul", "convolution", "FFT", "Cholesky and solve")
KINDS += ("sparse product", "random numbers", "training")


def uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True)


@pytest.fixture(scope="module")
def oldest(tmp_path_factory):
    """Python 3.8 with the last JAX for it, and conda-forge's torch: the index has no small one."""
    prefix = tmp_path_factory.mktemp("oldest")
    conda_install(prefix, "python 3.8.*", "pytorch * cpu_generic*")
    uv("pip", "install", "--python", prefix / "bin/python", "jax==0.4.13", "jaxlib==0.4.13")
    return prefix / "bin/python"


@pytest.fixture(scope="module")
def newest(tmp_path_factory):
    """The newest JAX for the Python that runs the tests."""
    prefix = tmp_path_factory.mktemp("newest")
    uv("venv", "--python", sys.executable, "--allow-existing", prefix)
    uv("pip", "install", "--python", prefix / "bin/python", "--compile-bytecode", "jax")
    return prefix / "bin/python"


def run_script(python, script, **variables):
    env = {**os.environ, "PYTHONPATH": str(VERIFIER.parent), "JAX_PLATFORMS": "cpu", **variables}
    run = subprocess.run([python, "-Bc", script], env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout.splitlines()[-1])


def test_python_3_8_runs_the_whole_script_and_every_workload(oldest):
    run = run_verifier(oldest, "--json", env={**os.environ, "JAX_PLATFORMS": "cuda"})
    checks = checks_of(run)
    assert_passed(checks["cpu"])
    done = checks["cpu"]["detail"].partition(": ")[2].split(", ")
    expected = [f"{framework} {kind}" for framework in ("jax", "torch") for kind in KINDS]
    assert done == [*expected, "DLPack exchange"]
    # This JAX has no CUDA support, which is its only fault.
    assert [name for name, check in checks.items() if check["status"] == "failed"] == ["plugin"]


def test_the_newest_jax_runs_every_workload(newest):
    check = checks_of(run_verifier(newest, "--json", "--only", "cpu"))["cpu"]
    assert_passed(check)
    assert all(kind in check["detail"] for kind in KINDS)


def test_a_wrong_result_fails_every_workload(oldest):
    script = """if True:
        import json
        from verify.workloads import on_jax, on_torch, suite
        for module in (on_jax, on_torch):
            module.fetched = lambda *arguments, real=module.fetched: real(*arguments) * 1.06
        print(json.dumps(suite.run_suite(["torch", "jax"], "cpu")))
    """
    passed, faults = run_script(oldest, script)
    assert not passed
    assert len(faults) == 2 * len(KINDS) + 1
    assert all("gives a wrong result" in fault for fault in faults)


def test_tf32_rounding_is_within_the_limits_and_nan_is_not(newest):
    script = """if True:
        import json, numpy as np
        from verify.workloads import on_jax, suite
        real = on_jax._run
        def cut_to_ten_bits(array):
            is_float = getattr(array, "dtype", None) == np.float32
            return (array.view(np.int32) & ~0x1FFF).view(np.float32) if is_float else array
        on_jax._run = lambda device, f, *arrays: real(device, f, *map(cut_to_ten_bits, arrays))
        rounded = suite.run_suite(["jax"], "cpu")
        on_jax._run = lambda *arguments: [each * np.nan for each in real(*arguments)]
        print(json.dumps([rounded[1], suite.run_suite(["jax"], "cpu")[0]]))
    """
    rounded_faults, passed_with_nan = run_script(newest, script)
    # Only where full precision is asked for does TF32 show.
    assert [fault.split(": ")[1].split(" is ")[0] for fault in rounded_faults] == [
        "the float32 product"
    ]
    assert not passed_with_nan


@pytest.mark.parametrize("python", ["oldest", "newest"])
def test_the_all_reduce_sums_across_devices(python, request):
    script = """if True:
        import json, jax
        from verify.workloads import on_jax, suite
        work = {"sum": lambda: on_jax.all_reduce(jax.devices())}
        right = suite.run_each(work)
        on_jax._sum_over_gpus = lambda share: share * 3
        first, second, _ = jax.devices()
        misplaced = {"place": lambda: on_jax.fetched(jax.device_put(1.0, first), second)}
        print(json.dumps([right, suite.run_each({**work, **misplaced})]))
    """
    flags = "--xla_force_host_platform_device_count=3"
    right, wrong = run_script(request.getfixturevalue(python), script, XLA_FLAGS=flags)
    assert right == [["sum"], []]
    assert ["wrong result" in fault for fault in wrong[1]] == [True, True]


def test_falling_back_to_the_cpu_fails_the_gpu_check(newest, tmp_path):
    for name, content in driver_files().items():
        (tmp_path / name).write_bytes(content)
    env = {"LD_LIBRARY_PATH": str(tmp_path), **driver_variables(gpu(), gpu())}
    run = run_verifier(newest, "--json", "--only", "gpu-ready,gpu-jax:0", env=env)
    assert_passed(checks_of(run)["gpu-ready:0"])
    assert_failed(checks_of(run)["gpu-jax:0"], "JAX runs on cpu")
    assert (run.returncode, json.loads(run.stdout)["level"]) == (1, "failed")
