import json

import pytest

from jaxbake.errors import CheckFailed
from jaxbake.verify.evidence import has_passed
from jaxbake.verify.report import Check, Report
from support.releases import A100, H100, MadeUpImage, gpu_report

IMAGE = MadeUpImage.of()


def verdict(report):
    return has_passed(Report.model_validate(report), IMAGE.fingerprint, IMAGE.labels)


def whole_run(**changes):
    return gpu_report(IMAGE.fingerprint, [A100, H100], torch="shared", **changes)


def with_status(report, name, status):
    assert any(check["name"] == name for check in report["checks"])
    checks = [c | {"status": status} if c["name"] == name else c for c in report["checks"]]
    return report | {"checks": checks}


def test_a_whole_run_passes_though_nccl_is_skipped():
    report = whole_run()
    assert [c["name"] for c in report["checks"] if c["status"] != "passed"] == ["gpu-nccl"]
    assert verdict(report)


@pytest.mark.parametrize("lacking", ["check:0", "gpu-check:0", "gpu-check:1"])
def test_a_run_without_one_of_the_images_own_checks_is_no_pass(lacking):
    labels = {**IMAGE.labels, "jaxbake.application.checks": "1,2"}
    report = whole_run()
    own = [{"name": it, "status": "passed"} for it in ("check:0", "gpu-check:0", "gpu-check:1")]

    def judged(checks):
        whole = Report.model_validate(report | {"checks": [*report["checks"], *checks]})
        return has_passed(whole, IMAGE.fingerprint, labels)

    others = [check for check in own if check["name"] != lacking]
    assert (judged(own), judged([*others, {"name": lacking, "status": "failed"}])) == (True, False)
    for checks in (others, [*others, {"name": lacking, "status": "skipped"}]):
        with pytest.raises(CheckFailed, match=f"{lacking} did not run"):
            judged(checks)


OPTIONAL = ("gpu-nccl", "gpu-speed", "gpu-torch-compile")
ON_GPUS = [check["name"] for check in whole_run()["checks"] if check["needs_gpu"]]


@pytest.mark.parametrize("name", [name for name in ON_GPUS if name.startswith(OPTIONAL)])
def test_what_a_machine_may_lack_can_be_skipped(name):
    assert verdict(with_status(whole_run(), name, "skipped"))


def test_a_compatibility_library_that_meets_the_envelope_counts():
    assert verdict(whole_run(driver="470.82.01", driver_library="545.23.08"))
    for library in ({}, {"driver_library": "470.82.01"}, {"driver_library": "520.61.05"}):
        with pytest.raises(CheckFailed, match="envelope"):
            verdict(whole_run(driver="470.82.01", **library))


@pytest.mark.parametrize("is_new", [False, True])
def test_the_driver_library_and_the_throughput_are_written_back_only_where_read(is_new):
    report = whole_run(found={"torch": None})
    report |= {"driver_library": "570.86.15"} if is_new else {}
    report["gpus"][0] |= {"matmul": {"dtype": "float16", "tflops": 250.0}} if is_new else {}
    assert Report.model_validate(report).model_dump(mode="json") == report


@pytest.mark.parametrize("name", [name for name in ON_GPUS if not name.startswith(OPTIONAL)])
def test_every_other_gpu_check_of_the_script_is_demanded(name):
    with pytest.raises(CheckFailed, match=name):
        verdict(with_status(whole_run(), name, "skipped"))


@pytest.mark.parametrize("name", ["hashes", "gpu-torch:1", "gpu-nccl"])
def test_one_failed_check_outweighs_the_label(name):
    assert not verdict(with_status(whole_run(), name, "failed"))


def test_checks_that_are_left_out_count_as_not_run():
    report = whole_run()
    for kept in (lambda c: c["name"] != "gpu-jax:1", lambda c: c["needs_gpu"]):
        with pytest.raises(CheckFailed, match="no whole GPU run"):
            verdict(report | {"checks": list(filter(kept, report["checks"]))})


def test_another_release_of_the_script_may_have_other_checks_and_fields():
    report = whole_run(colour="blue")
    checks = [check for check in report["checks"] if not check["name"].startswith("gpu-ready")]
    checks.append({"name": "gpu-fp8", "status": "skipped", "needs_gpu": True, "more": 1})
    assert verdict(report | {"checks": checks})


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"partial": True}, "no verdict"),
        ({"trouble": "the GPU is full"}, "the GPU is full"),
        ({"level": "inspected"}, "does not fit"),
        ({"failing": "gpu-envelope"}, "envelope"),
    ],
)
def test_a_run_that_is_no_verdict(changes, reason):
    with pytest.raises(CheckFailed, match=reason):
        verdict(whole_run(**changes))


def test_a_pass_on_a_later_minor_of_a_listed_capability_is_outside_the_envelope():
    report = gpu_report(IMAGE.fingerprint, [("Orin", "8.7")])
    with pytest.raises(CheckFailed, match=r"Orin has compute capability 8\.7"):
        verdict(report)


@pytest.mark.parametrize("field", [{}, {"warnings": []}, {"warnings": ["two\nlines"]}])
def test_warnings_come_from_their_field_and_are_written_back_as_read(field):
    written = {"name": "a", "status": "passed", "detail": "warning: a word", "seconds": 1.0}
    written |= {"needs_gpu": False} | field
    check = Check.model_validate(written)
    assert list(check.warnings or ()) == field.get("warnings", [])
    assert check.model_dump_json() == json.dumps(written, separators=(",", ":"))
