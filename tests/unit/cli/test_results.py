"""What is said of a simulation must be no more than it showed."""

import pytest

from jaxbake.cli.results import print_faults, print_report
from jaxbake.verify.report import Check, Report


def simulation(**statuses):
    checks = [
        Check(
            name=f"simulated:H100:{what}",
            status="skipped" if status == "absent" else status,
            applies=status != "absent",
        )
        for what, status in statuses.items()
    ]
    return Report(level="inspected", fingerprint=None, partial=True, checks=checks)


@pytest.mark.parametrize(
    ("statuses", "conclusion"),
    [
        ({"libraries": "passed", "start": "skipped"}, "No answer"),
        ({"start": "passed", "elementwise": "skipped"}, "No answer"),
        ({"elementwise": "passed", "pallas": "absent"}, "start on that machine. Only a real GPU"),
        ({"elementwise": "passed", "pallas": "skipped"}, "`simulated:H100:pallas` could not be"),
        ({"elementwise": "passed", "pallas": "failed"}, "It would fail"),
    ],
)
def test_the_conclusion_goes_as_far_as_the_checks(capsys, statuses, conclusion):
    print_report(simulation(**statuses))
    assert conclusion in " ".join(capsys.readouterr().out.split())


def test_a_build_names_the_first_gap_and_no_feature_that_the_gpu_lacks(capsys):
    print_faults(simulation(start="passed", pallas="absent", graph="skipped", resharding="skipped"))
    assert capsys.readouterr().err.split() == ["skipped:", "simulated:H100:graph:"]
