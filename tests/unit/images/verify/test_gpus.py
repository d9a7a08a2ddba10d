"""The GPU half, with a stand-in for the driver.

Discovery, the envelope and the memory check run for real. The outcome of each other job is set
by the test.
"""

import json
import threading
import time
from collections import Counter

import pytest

from support.made_up_stack import lock_document
from support.native import driver_files, driver_variables, gpu
from verify.formats import as_text
from verify.gpu.model import Gpu, Machine
from verify.lockfile import read_lock
from verify.outcome import FAILED, PASSED, Outcome
from verify.plan import Subject, plan_checks
from verify.process import Launcher
from verify.session import Request, verify

A100, H100 = gpu(), gpu("NVIDIA H100", "9.0")
SLICES = [gpu("NVIDIA A100 MIG 1g.10gb", uuid=f"MIG-{name}") for name in "ab"]


class ScriptedLauncher(Launcher):
    def __init__(self, lock, time_limit, work, speed):
        super().__init__(lock, time_limit)
        self.work = work
        self.speed = speed
        self.gpu_jobs = []

    def run(self, job):
        if job.entry.startswith(("gpu.driver", "gpu.envelope")):
            return super().run(job)
        if job.entry.startswith("gpu.speed") and self.speed:
            return self.speed(job)
        if not job.entry.startswith("gpu.work"):
            return Outcome(PASSED, "scripted")
        self.gpu_jobs.append(job)
        return self.work(job)


@pytest.fixture
def driver_folder(tmp_path):
    for name, content in driver_files().items():
        (tmp_path / name).write_bytes(content)
    return str(tmp_path)


@pytest.fixture
def run_on(driver_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", driver_folder)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def run(
        *gpus, work=lambda job: Outcome(PASSED, "right"), only=(), lock=None, speed=None, **driver
    ):
        for name, value in driver_variables(*gpus, **driver).items():
            monkeypatch.setenv(name, value)
        (tmp_path / "lock.json").write_text(json.dumps(lock_document(**(lock or {}))))
        lock = read_lock(tmp_path / "lock.json")
        launcher = ScriptedLauncher(lock, 1 if driver.get("init") == -2 else 60, work, speed)
        report = verify(Request(lock, only), launcher)
        document = report.document()
        checks = {check["name"]: check for check in document["checks"]}
        selectors = [job.env["CUDA_VISIBLE_DEVICES"] for job in launcher.gpu_jobs]
        document["text"] = as_text(document)
        return {**document, "checks": checks, "exit": report.exit_code, "ran_on": sorted(selectors)}

    return run


def test_each_gpu_is_tried_alone_and_equal_ones_together(run_on):
    report = run_on(A100, H100, A100)
    assert (report["level"], report["exit"], report["driver"]) == ("verified", 0, "550.54.15")
    assert report["gpus"][1] == {"name": "NVIDIA H100", "compute_capability": "9.0"}
    assert report["ran_on"] == ["0", "0,2", "1", "2"]


def test_every_mig_slice_is_found_and_none_joins_an_all_reduce(run_on):
    report = run_on(A100, *SLICES, gpu(uuid="GPU-whole"))
    assert report["ran_on"] == ["GPU-whole", "MIG-a", "MIG-b"]
    assert (report["level"], report["checks"]["gpu-nccl"]["status"]) == ("verified", "skipped")


@pytest.mark.parametrize(
    ("chosen", "used"), [("2,1", ["1", "2"]), ("1,9,0", ["1"]), ("GPU-2", ["GPU-2"]), ("", [])]
)
def test_only_the_gpus_that_a_scheduler_gave_are_used(run_on, monkeypatch, chosen, used):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    report = run_on(A100, H100, A100)
    assert (report["ran_on"], report["level"]) == (used, "verified" if used else "inspected")


@pytest.mark.parametrize("chosen", ["", "7"])
def test_a_variable_that_hides_the_required_gpu_is_named(stack, driver_folder, chosen):
    variables = {**driver_variables(H100), "LD_LIBRARY_PATH": driver_folder}
    arguments = ("--json", "--only", "packages", "--require-gpu")
    run = stack.run(*arguments, CUDA_VISIBLE_DEVICES=chosen, **variables)
    assert run.returncode == 3
    assert f"CUDA_VISIBLE_DEVICES is {chosen!r}: unset it" in json.loads(run.stdout)["trouble"]


def test_torch_adds_both_import_orders_and_no_two_jobs_share_a_gpu(run_on):
    busy, clashes, guard = Counter(), [], threading.Lock()

    def work(job):
        selectors = job.env["CUDA_VISIBLE_DEVICES"].split(",")
        with guard:
            clashes.extend(each for each in selectors if busy[each])
            busy.update(selectors)
        time.sleep(0.02)
        with guard:
            busy.subtract(selectors)
        return Outcome(PASSED, "right")

    report = run_on(A100, A100, work=work, lock={"torch_mode": "shared"})
    passed = {name for name, check in report["checks"].items() if check["status"] == "passed"}
    assert passed >= {
        "gpu-torch:1",
        "gpu-jax-then-torch:0",
        "gpu-torch-then-jax:1",
        "gpu-nccl:torch-0+1",
    }
    assert [name for name in passed if "torch-compile" in name] == ["gpu-torch-compile:0"]
    assert not clashes


@pytest.mark.parametrize(
    ("gpus", "driver", "words"),
    [
        (
            [A100],
            {"driver": "470.82.01"},
            "the driver is 470.82.01, and this image needs 525.60.13",
        ),
        ([A100], {"cuda": 11040}, "supports CUDA up to 11.4"),
        ([A100, gpu("Tesla K80", "3.7")], {}, "Tesla K80 has compute capability 3.7"),
    ],
)
def test_a_machine_outside_the_envelope_is_told_so_before_any_work(run_on, gpus, driver, words):
    report = run_on(*gpus, **driver)
    assert words in report["checks"]["gpu-envelope"]["detail"]
    assert (report["level"], report["exit"], report["ran_on"]) == ("failed", 1, [])


def test_a_forward_compatibility_library_counts_as_the_driver(run_on, tmp_path):
    (tmp_path / "libcuda.so.1").rename(tmp_path / "libcuda.so.545.23.08")
    (tmp_path / "libcuda.so.1").symlink_to("libcuda.so.545.23.08")
    report = run_on(A100, driver="470.82.01")
    assert report["level"] == "verified"
    assert "545.23.08" in report["checks"]["gpu-envelope"]["warnings"][0]
    assert (report["driver"], report["driver_library"]) == ("470.82.01", "545.23.08")
    assert "driver 470.82.01 with libcuda 545.23.08" in report["text"]


def test_the_simulated_gpu_verifies_nothing(run_on, tmp_path):
    assert run_on(A100)["level"] == "verified"
    marked = driver_files("int jaxbake_simulated;")["libcuda.so.1"]
    (tmp_path / "libcuda.so.1").write_bytes(marked)
    report = run_on(A100)
    assert (report["level"], report["exit"], report["gpus"]) == ("inspected", 3, [])
    assert "simulated GPU" in report["trouble"]


def test_the_workloads_get_the_capability_from_the_driver(run_on):
    told = []

    def work(job):
        told.append(job.arguments["capability"])
        return Outcome(PASSED, "right")

    run_on(gpu("Tesla V100", "7.0"), H100, work=work)
    assert sorted(told) == ["7.0", "9.0"]


def test_throughput_is_a_figure_and_never_a_verdict(run_on):
    figure = {"dtype": "float16", "tflops": 0.5}

    def speed(job):
        crashes = job.env["CUDA_VISIBLE_DEVICES"] == "1"
        return (
            Outcome(FAILED, "signal 11") if crashes else Outcome(PASSED, "", [], {"matmul": figure})
        )

    report = run_on(A100, H100, speed=speed)
    assert (report["level"], report["exit"]) == ("verified", 0)
    assert [each.get("matmul") for each in report["gpus"]] == [figure, None]
    assert "NVIDIA A100 (8.0, 0.5 TFLOP/s in float16), NVIDIA H100 (9.0)" in report["text"]
    assert report["checks"]["gpu-speed:1"]["status"] == "skipped"


@pytest.mark.parametrize(("count", "names"), [(0, ["sm_80"]), (2, ["sm_90"])])
def test_without_a_lock_the_compiler_targets_the_gpu_that_is_there(count, names):
    machine = Machine(tuple(Gpu(str(i), "NVIDIA H100", "9.0", "") for i in range(count)))
    checks = [check.name for check in plan_checks(Subject(None, None, False), machine)]
    assert [name.partition(":")[2] for name in checks if name.startswith("compile:")] == names


@pytest.mark.parametrize(
    ("taken", "words"),
    [
        (gpu(free_mib=200), "200 of 81920 MiB free"),
        (gpu(context_error=46), "busy"),
        (gpu(context_error=2), "memory is used up"),
    ],
)
def test_a_busy_or_full_gpu_is_no_verdict(run_on, taken, words):
    report = run_on(A100, taken)
    assert (report["level"], report["exit"], report["ran_on"]) == ("inspected", 3, ["0"])
    assert words in report["trouble"]
    assert report["checks"]["gpu-ready:1"]["status"] == "skipped"


@pytest.mark.parametrize(
    ("code", "words"),
    [(803, "reboot"), (802, "fabricmanager"), (-1, "signal 6"), (-2, "did not end")],
)
def test_a_broken_driver_is_trouble_and_not_a_machine_without_gpus(run_on, code, words):
    report = run_on(A100, init=code)
    assert (report["level"], report["exit"]) == ("inspected", 3)
    assert words in report["trouble"]


@pytest.mark.parametrize("code", [34, 100])
def test_a_driver_without_gpus_is_no_trouble(run_on, code):
    report = run_on(init=code)
    assert (report["level"], report["exit"], report["gpus"]) == ("inspected", 0, [])


@pytest.mark.parametrize(
    ("outcome", "exit_code"),
    [
        (Outcome(FAILED, "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes"), 3),
        (Outcome(FAILED, "CUDA-capable device(s) is/are busy or unavailable"), 3),
        (Outcome(FAILED, "CUBLAS_STATUS_ALLOC_FAILED"), 3),
        (Outcome(FAILED, "CUDNN_STATUS_EXECUTION_FAILED"), 1),
        (Outcome(FAILED, "RESOURCE_EXHAUSTED: Shared memory size limit exceeded"), 1),
        (Outcome(FAILED, "off by 1; out of memory", data={"wrong_result": True}), 1),
    ],
)
def test_a_failure_on_the_gpu_is_blamed_on_the_machine_only_with_cause(run_on, outcome, exit_code):
    report = run_on(A100, work=lambda job: outcome)
    assert (report["exit"], report["level"]) == (
        exit_code,
        {1: "failed", 3: "inspected"}[exit_code],
    )


def test_a_gpu_that_filled_up_meanwhile_explains_an_obscure_error(run_on, tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN_FULL_IF", str(tmp_path / "full"))

    def work(job):
        (tmp_path / "full").touch()
        return Outcome(FAILED, "CUDNN_STATUS_INTERNAL_ERROR")

    report = run_on(A100, work=work)
    assert report["exit"] == 3
    assert "0 of 81920 MiB free" in report["trouble"]


def test_a_fault_on_one_gpu_stands_though_another_is_busy(run_on):
    report = run_on(
        A100, gpu(context_error=46), work=lambda job: Outcome(FAILED, "no kernel image")
    )
    assert (report["level"], report["exit"], report["trouble"]) == ("failed", 1, None)


def test_a_partial_run_is_never_verified(run_on):
    report = run_on(A100, only=("gpu-envelope", "gpu-ready", "gpu-jax"))
    assert (report["ran_on"], report["level"], report["partial"]) == (["0"], "inspected", True)


def test_a_devel_image_runs_its_kernel_once_for_each_architecture(run_on):
    def compiling(*gpus):
        checks = run_on(*gpus, lock={"flavor": "devel", "torch_mode": "shared"})["checks"]
        own = [each for name, each in checks.items() if name.startswith(("gpu-kernel", "gpu-ext"))]
        assert all(check["needs_gpu"] for check in own)
        return {check["name"]: check["status"] for check in own}

    names = [f"gpu-{kind}:{index}" for index in (0, 2) for kind in ("kernel", "extension")]
    assert compiling(A100, A100, H100) == dict.fromkeys(names, PASSED)
    assert compiling() == {"gpu-kernel": "skipped", "gpu-extension": "skipped"}


def test_an_emulated_run_says_so_and_is_never_verified(run_on, monkeypatch):
    assert run_on(A100)["level"] == "verified"
    monkeypatch.setenv("JAXBAKE_EMULATED", "1")
    report = run_on(A100)
    assert (report["level"], report["emulated"]) == ("inspected", True)
