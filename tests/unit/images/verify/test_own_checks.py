import json

from support.made_up_stack import assert_failed, checks_of
from verify.gpu.model import Gpu, Machine
from verify.own_checks import OwnChecks
from verify.plan import plan_own_checks


def give(stack, folder, checks, gpu_checks=()):
    document = {"version": 1, "workdir": str(folder), "checks": checks, "gpu_checks": gpu_checks}
    stack.lock_file.with_name("checks.json").write_text(json.dumps(document))


def test_they_run_in_turn_on_the_cpu_and_a_failure_shows_its_end(stack, tmp_path):
    commands = [
        'sleep 0.3; touch "$HOME/own"; echo $JAX_PLATFORMS >first',
        "seq 500; printf '\\033[31m'; cat first >&2; exit 4",
        "false\necho never",
        "grep -x cpu first",
    ]
    give(stack, tmp_path, commands, ["true"])
    run = stack.run("--json", "--only", "check,gpu-check")
    checks = checks_of(run)
    statuses = [checks[f"check:{number}"]["status"] for number in range(4)]
    assert (run.returncode, statuses) == (1, ["passed", "failed", "failed", "passed"])
    assert_failed(checks["check:1"], "status 4", "499\n500\ncpu\n")
    assert "\n400\n" not in checks["check:1"]["detail"]
    on_gpu = checks["gpu-check:0"]
    assert (on_gpu["status"], on_gpu["needs_gpu"]) == ("skipped", True)


def test_one_that_hangs_is_ended(stack, tmp_path):
    give(stack, tmp_path, ["echo started; sleep 600"])
    assert_failed(stack.check("check:0", "--timeout", "1"), "did not end within 1 s", "\nstarted")


def test_a_damaged_file_of_checks_is_no_pass(stack):
    stack.lock_file.with_name("checks.json").write_text('{"version": 1, "che')
    run = stack.run("--json")
    assert (run.returncode, "checks.json" in run.stderr) == (2, True)


def test_a_gpu_check_has_all_the_gpus_to_itself():
    machine = Machine(gpus=tuple(Gpu(f"GPU-{number}", "A100", "8.0", "") for number in range(2)))
    [check] = plan_own_checks(OwnChecks(on_gpus=("pytest",)), machine)
    assert (check.name, check.job.entry, check.job.env) == ("gpu-check:0", "pytest", {})
    assert (check.needs_gpu, check.gpus) == (True, {"GPU-0", "GPU-1"})
