"""The script as a whole: its report, its exit codes, and children that misbehave."""

import ast
import json
import os
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from jaxbake.verify.report import Report
from support.made_up_stack import VERIFIER, assert_failed, assert_passed, checks_of


def with_jax(stack, source):
    stack.install("jax", "0.6.2", files={"jax/__init__.py": source})


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import ctypes; ctypes.string_at(0)", "signal 11"),
        ("import os; os.kill(os.getpid(), 9)", "more memory"),
        ("import os; os._exit(0)", "status 0 and no result"),
        ("raise SystemExit(7)", "status 7"),
        ("import time; time.sleep(60)", "did not end within 2 s"),
    ],
)
def test_a_child_that_dies_or_hangs_fails_with_its_last_words(stack, source, words):
    with_jax(stack, f"print('x' * 300_000, 'last words', sep='\\n', flush=True)\n{source}")
    limit = 2 if "sleep" in source else 60
    run = stack.run("--json", "--only", "cpu", "--timeout", limit)
    assert_failed(checks_of(run)["cpu"], words, "last words", "while importing jax", "numpy 2.1.0")
    assert len(checks_of(run)["cpu"]["detail"]) < 3000
    assert (run.returncode, json.loads(run.stdout)["level"]) == (1, "failed")


def test_noise_and_a_lingering_process_are_no_failure(stack):
    noise = """if '--child' in __import__('sys').argv:
    import os, subprocess
    os.write(1, b'{"status": "failed"}'); os.write(2, b'E0000 error \\xff' * 20000)
    subprocess.Popen(['sleep', '600'])
"""
    (stack.site / "sitecustomize.py").write_text(noise)
    assert_passed(stack.check("packages"))


def test_an_import_error_names_the_versions(stack):
    with_jax(stack, "raise ImportError('_ARRAY_API not found')")
    assert_failed(stack.check("cpu"), "_ARRAY_API", "numpy 2.1.0", "jaxlib 0.6.2")


def test_a_whole_run_fits_the_hosts_model(stack):
    stack.uninstall("jaxlib")
    run = stack.run("--json", "--fingerprint", "sha256:abc")
    report = Report.model_validate_json(run.stdout)
    assert (report.level, report.fingerprint, report.cell) == ("failed", "sha256:abc", "made-up")
    assert not report.partial
    assert {check.status for check in report.checks if check.needs_gpu} == {"skipped"}
    assert all(check.detail for check in report.checks)


def test_a_partial_run_cannot_pass_for_a_whole_one(stack):
    run = stack.run("--json", "--only", "packages", "--fingerprint", "sha256:abc")
    report = Report.model_validate_json(run.stdout)
    assert (run.returncode, report.partial, report.fingerprint) == (0, True, None)
    assert [check.name for check in report.checks if check.status != "skipped"] == ["packages"]
    assert "partial" in stack.run("--only", "packages").stdout.splitlines()[-1]


def test_without_a_lock_the_checks_that_need_one_are_skipped(stack):
    checks = checks_of(stack.run("--json", "--only", "packages,environment,hashes", locked=False))
    assert checks["packages"]["status"] == checks["environment"]["status"] == "skipped"
    assert "no lock" in checks["packages"]["detail"]
    assert_passed(checks["hashes"])


def test_junit_holds_each_check_whatever_was_printed(stack, tmp_path):
    with_jax(stack, "raise ImportError('<\\x1b[31m \\udcff caf\\xe9')")
    junit = tmp_path / "new/report.xml"
    run = stack.run("--only", "cpu,packages", "--junit", junit, LC_ALL="C")
    assert run.stdout.splitlines()[-1] == "failed: cpu"
    suite = ElementTree.parse(junit).find("testsuite")
    assert (suite.get("failures"), suite.get("tests")) == ("1", str(len(suite.findall("testcase"))))
    assert "café" in suite.find("testcase[@name='cpu']/failure").text
    assert suite.find("testcase[@name='gpu-jax']/skipped") is not None


def test_requiring_a_gpu_that_is_not_there_is_trouble(stack, tmp_path):
    junit = tmp_path / "report.xml"
    run = stack.run("--json", "--only", "packages", "--require-gpu", "--junit", junit)
    assert run.returncode == 3
    assert "a GPU is required" in json.loads(run.stdout)["trouble"]
    assert ElementTree.parse(junit).find("testsuite").get("errors") == "1"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--only", "hashs"], "did you mean hashes"),
        (["--timeout", "0"], "positive"),
        (["--lock", "/no/such/lock.json"], "/no/such/lock.json"),
        (["--junit", "/dev/null/report.xml"], "cannot write"),
        (["--jsn"], "--jsn"),
    ],
)
def test_bad_arguments_end_with_2(stack, arguments, words):
    run = stack.run(*arguments)
    assert (run.returncode, run.stdout) == (2, "")
    assert words in run.stderr and "Traceback" not in run.stderr


@pytest.mark.parametrize(
    "text", ["", "[]", '{"version": 2}', '{"version": 1}', "[" * 100_000], ids=len
)
def test_a_damaged_lock_is_named(stack, text):
    stack.lock_file.write_text(text)
    run = stack.run()
    assert run.returncode == 2
    assert str(stack.lock_file) in run.stderr and "Traceback" not in run.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_children_too(stack, tmp_path, number):
    started = tmp_path / "pid"
    os.mkfifo(started)
    announce = f"pathlib.Path({str(started)!r}).write_text(str(os.getpid()))"
    with_jax(stack, f"import os, pathlib, time; {announce}; time.sleep(600)")
    command = [stack.python, VERIFIER, "--only", "cpu"]
    with subprocess.Popen(command, env=stack.variables, stderr=subprocess.PIPE, text=True) as run:
        child = int(started.read_text())
        run.send_signal(number)
        assert "interrupted" in run.communicate(timeout=60)[1]
    assert run.returncode == 130
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


def test_only_the_standard_library_and_the_stack_are_imported():
    imported = set()
    for path in VERIFIER.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 8))):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    assert imported - sys.stdlib_module_names == {"verify", "jax", "numpy", "torch"}
