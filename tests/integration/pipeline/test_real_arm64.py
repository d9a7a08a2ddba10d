"""The default matrix's arm64 cell from its real wheels, checked under qemu on an amd64 host."""

import json
import subprocess
import sys

import pytest

from jaxbake.platforms import AMD64, host_platform
from jaxbake.runtime.choice import open_runtime
from jaxbake.verify.store import standing_report
from support.emulation import cpus_in, qemu_on_path
from support.internals import passing_cache
from support.runtimes import runtime_in_use
from support.small_project import ROOT, assert_ordinary

pytestmark = [pytest.mark.network, pytest.mark.real_wheels, pytest.mark.exhaustive]


@pytest.mark.skipif(host_platform() != AMD64, reason="nothing is emulated here")
def test_it_is_all_aarch64_and_is_inspected_under_emulation():
    words = ["build", "--platform=arm64", "--base=bootstrap", "--json"]
    with qemu_on_path(), runtime_in_use("rootless"), passing_cache():
        run = subprocess.run(
            [sys.executable, "-m", "jaxbake", *words], cwd=ROOT, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stderr
        assert_ordinary(run.stderr)
        [built] = json.loads(run.stdout)["images"]
        cpus = cpus_in(open_runtime().store.find(built["image_id"]))
    assert set(cpus) == {"aarch64"}, {cpu: paths[:9] for cpu, paths in cpus.items()}
    report = standing_report(built["fingerprint"])
    assert (report.level, report.emulated) == ("inspected", True)
    assert (report.started_on, report.simulation_gaps) == (["GH200", "GB200", "GB10"], [])
    passed = {check.name for check in report.with_status("passed")}
    assert {"platform", "libraries", "cpu", "compile:GH200", "compile:GB10"} <= passed
