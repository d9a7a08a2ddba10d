"""What is said of a simulation must be no more than it showed."""

import pytest

from jaxbake.cli.results import print_faults, print_report, print_results
from jaxbake.pipeline.results import Result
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


def test_the_summary_names_each_check_that_it_counts_as_skipped(capsys):
    checks = [
        Check(name="packages", status="passed"),
        Check(name="gpu-jax", status="skipped", detail="no GPU", needs_gpu=True),
        Check(name="compile:A100", status="skipped", detail="this JAX needs a GPU for it"),
        Check(name="compile:H100", status="skipped", detail="this JAX needs a GPU for it"),
    ]
    report = Report(level="inspected", fingerprint=None, checks=checks)
    print_results([Result("cell", report=report)], as_json=False)
    said = " ".join(capsys.readouterr().out.split())
    assert "1 passed, 3 skipped Not run, for want of a GPU: gpu-jax. " in said
    assert said.endswith("Skipped (this JAX needs a GPU for it): compile:A100, compile:H100.")
