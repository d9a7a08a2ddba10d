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

KINDS = ("matmul", "float16 matmul", "bfloat16 matmul", "convolution", "FFT", "Cholesky and solve")
KINDS += ("eigh and SVD", "sparse product", "random numbers", "training")


def uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True)


@pytest.fixture(scope="module")
def oldest(tmp_path_factory):
    """Python 3.8 with the last JAX for it, and conda-forge's torch: the index has no small one."""
    prefix = tmp_path_factory.mktemp("oldest")
    conda_install(prefix, "python 3.8.*", "pytorch * cpu_generic*", "setuptools")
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
        print(json.dumps(vars(suite.run_suite(["torch", "jax"]))))
    """
    tally = run_script(oldest, script)
    assert (tally["passed"], tally["wrong_result"]) == ([], True)
    assert len(tally["faults"]) == 2 * len(KINDS) + 1
    assert all("gives a wrong result" in fault for fault in tally["faults"])


KERNELS = """if True:
    import json, jax
    from functools import partial
    from verify.workloads import jax_kernels, on_jax, suite, target
    def run(workloads, capability=None):
        where = target.Target(jax.devices()[0], capability)
        return vars(suite.run_each({name: partial(it, where) for name, it in workloads.items()}))
    right = run(jax_kernels.WORKLOADS)
    new = ("bfloat16 matmul", "cuDNN attention", "Pallas kernel")
    every = {**on_jax.WORKLOADS, **jax_kernels.WORKLOADS}
    on_a_t4 = run({name: every[name] for name in new}, "7.5")
    on_jax.fetched = lambda *arguments, real=on_jax.fetched: real(*arguments) * 1.06
    print(json.dumps([right, on_a_t4, run(jax_kernels.WORKLOADS)]))
"""


@pytest.mark.parametrize(("python", "count"), [("oldest", 1), ("newest", 4)])
def test_the_kernels_cpu_forms_are_right_and_what_is_skipped_says_why(python, count, request):
    right, on_a_t4, spoiled = run_script(request.getfixturevalue(python), KERNELS)
    assert (len(right["passed"]), right["faults"]) == (count, [])
    assert ["it needs jax 0.4." in each for each in right["skipped"]] == [True] * (4 - count)
    assert on_a_t4["skipped"][0] == "bfloat16 matmul: it needs compute capability 8.0"
    assert len(on_a_t4["skipped"]) == 3
    assert ["gives a wrong result" in each for each in spoiled["faults"]] == [True] * count


def test_dlpack_takes_the_form_that_each_plugin_has(oldest):
    """Capsule, array or tensor, to torch and back. This JAX itself knows only capsules."""
    script = """if True:
        import json, jax, torch
        from verify.workloads import exchange
        seen = []
        to_torch, to_jax = torch.utils.dlpack.from_dlpack, jax.dlpack.from_dlpack
        def note(it):
            seen.append("T" if torch.is_tensor(it) else "A" if isinstance(it, jax.Array) else "C")
            pack = {"T": torch.utils.dlpack.to_dlpack, "A": jax.dlpack.to_dlpack}.get(seen[-1])
            return pack(it) if pack else it
        torch.utils.dlpack.from_dlpack = lambda it: to_torch(note(it))
        jax.dlpack.from_dlpack = lambda it: to_jax(note(it))
        for jax.__version__ in ("0.4.15", "0.4.26", "0.4.27"):
            exchange.dlpack(jax.devices()[0], torch.device("cpu"))
        print(json.dumps("".join(seen)))
    """
    assert run_script(oldest, script) == "CC" + "CT" + "AT"


def test_throughput_counts_the_operations_of_the_best_round(newest):
    script = """if True:
        import jax
        from types import SimpleNamespace
        from verify.gpu import speed
        ticks = iter([0, 9, 0, 9, 0, 2, 0, 9, 0, 9])
        speed.time = SimpleNamespace(perf_counter=lambda: next(ticks))
        print(speed.throughput(jax.devices()[0], "float16", 64))
    """
    assert run_script(newest, script) == 10 * 2 * 64**3 / 2


@pytest.mark.exhaustive
def test_torch_compile_is_right_on_the_cpu_and_a_spoiled_result_is_not(oldest, tmp_path):
    script = """if True:
        import json, torch, torch._inductor.config
        torch._inductor.config.cpp.vec_isa_ok = False  # probing for them is slow
        from verify.workloads import on_torch, suite, target
        work = {"compiled": lambda: on_torch.compiled(target.Target(torch.device("cpu")))}
        right = suite.run_each(work)
        on_torch.fetched = lambda *arguments, real=on_torch.fetched: real(*arguments) * 1.06
        print(json.dumps([right.passed, right.faults, suite.run_each(work).wrong_result]))
    """
    variables = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    assert run_script(oldest, script, **variables) == [["compiled"], [], True]


def test_tf32_rounding_is_within_the_limits_and_nan_is_not(newest):
    script = """if True:
        import json, numpy as np
        from verify.workloads import on_jax, suite
        real = on_jax.run
        def cut_to_ten_bits(array):
            is_float = getattr(array, "dtype", None) == np.float32
            return (array.view(np.int32) & ~0x1FFF).view(np.float32) if is_float else array
        on_jax.run = lambda where, f, *arrays: real(where, f, *map(cut_to_ten_bits, arrays))
        rounded = suite.run_suite(["jax"])
        on_jax.run = lambda *arguments: [each * np.nan for each in real(*arguments)]
        print(json.dumps([rounded.faults, suite.run_suite(["jax"]).passed]))
    """
    rounded_faults, passed_with_nan = run_script(newest, script)
    # Only where full precision is asked for does TF32 show.
    assert [fault.split(": ")[1].split(" is ")[0] for fault in rounded_faults] == [
        "the float32 product"
    ]
    assert not passed_with_nan


@pytest.mark.parametrize("python", ["oldest", "newest"])
def test_the_collectives_work_across_devices(python, request):
    script = """if True:
        import json, jax
        from functools import partial
        from verify.workloads import on_jax, suite
        work = {name: partial(it, jax.devices()) for name, it in on_jax.COLLECTIVES.items()}
        right = suite.run_each(work)
        jax.lax.psum = jax.lax.all_to_all = lambda share, *_: share
        first, second, _ = jax.devices()
        misplaced = {"place": lambda: on_jax.fetched(jax.device_put(1.0, first), second)}
        print(json.dumps([right.passed, suite.run_each({**work, **misplaced}).faults]))
    """
    flags = "--xla_force_host_platform_device_count=3"
    right, wrong = run_script(request.getfixturevalue(python), script, XLA_FLAGS=flags)
    assert right == ["all-reduce", "all-to-all"]
    assert ["wrong result" in fault for fault in wrong] == [True] * 3


def test_falling_back_to_the_cpu_fails_the_gpu_check(newest, tmp_path):
    for name, content in driver_files().items():
        (tmp_path / name).write_bytes(content)
    env = {"LD_LIBRARY_PATH": str(tmp_path), **driver_variables(gpu(), gpu())}
    run = run_verifier(newest, "--json", "--only", "gpu-ready,gpu-jax:0", env=env)
    assert_passed(checks_of(run)["gpu-ready:0"])
    assert_failed(checks_of(run)["gpu-jax:0"], "JAX runs on cpu")
    assert (run.returncode, json.loads(run.stdout)["level"]) == (1, "failed")
