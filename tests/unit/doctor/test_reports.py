"""The public reports, written out in every layout."""

import pytest

from jaxbake.compat import apply_pins
from support.pastes import LAYOUTS, REPORTS, errors, examine, pip_freeze, pip_list, written

each_report = pytest.mark.parametrize("case", REPORTS, ids=[case["id"] for case in REPORTS])


@each_report
def test_every_layout_gives_the_verdict_and_a_culprit(case):
    for layout in LAYOUTS:
        diagnosis = examine(written(case, layout))
        assert diagnosis.verdict == case["verdict"], layout.__name__
        assert diagnosis.stack.packages.items() >= {
            (name, version)
            for name, version in case["packages"].items()
            if name not in ("nvidia-ml-py",)
        }, layout.__name__
        if case["verdict"] == "broken":
            assert set(diagnosis.findings[0].culprits) & set(case["culprits"]), layout.__name__


@each_report
def test_all_fixes_together_leave_no_error(case):
    diagnosis = examine(written(case, pip_list))
    assert all(finding.pins and finding.source for finding in errors(diagnosis))
    pins = {name: pin for finding in diagnosis.findings for name, pin in finding.pins}
    fixed = apply_pins(diagnosis.stack, pins)
    after = case | {"packages": fixed.packages, "env": fixed.env}
    after |= {key: value for key in ("python", "driver") if (value := getattr(fixed, key))}
    after |= {"python": ".".join(after["python"].split(".")[:2])} if "python" in after else {}
    assert errors(examine(written(after, pip_freeze))) == []
