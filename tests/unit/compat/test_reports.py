"""Real environments, broken and working."""

import json
from pathlib import Path

import pytest

from jaxbake.compat import Stack, find_gpu, judge
from support.stacks import errors, mended

CASES = json.loads(Path(__file__).with_name("reports.json").read_text())["cases"]


def cases(verdict):
    chosen = [case for case in CASES if case["verdict"] == verdict]
    return pytest.mark.parametrize("case", chosen, ids=[case["id"] for case in chosen])


def stack_of(case) -> Stack:
    return Stack(
        packages=case["packages"],
        complete=case["complete"],
        python=case.get("python"),
        gpus=(find_gpu(case["gpu"]),) if "gpu" in case else (),
        driver=case.get("driver"),
        env=case.get("env", {}),
    )


@cases("broken")
def test_the_first_finding_is_an_error_that_names_a_culprit(case):
    first = judge(stack_of(case))[0]
    assert first.severity == "error"
    assert set(first.culprits) & set(case["culprits"])


@cases("broken")
def test_the_fixes_leave_no_error(case):
    assert errors(mended(stack_of(case))) == []


@cases("ok")
def test_a_working_environment_has_no_error_even_after_the_advice(case):
    assert errors(stack_of(case)) == []
    assert errors(mended(stack_of(case))) == []
