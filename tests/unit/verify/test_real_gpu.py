"""What a real H200 gave.

h200/report.json is of `jaxbake-verify --json` in a plain virtual environment beside a CUDA toolkit,
with that environment's path shortened. The verifier that wrote it refused the toolkit's builtins
for NVRTC. h200/driver.json has libcuda's answers; `attributes` begins with number 1.
"""

import json
from pathlib import Path

from jaxbake.compat import find_gpu
from jaxbake.compat.gpu_sizes import gpu_size
from jaxbake.verify.report import Report
from jaxbake.verify.simulator.drivers import driver_releases, release_of_driver

H200 = Path(__file__).with_name("h200")
DRIVER = json.loads((H200 / "driver.json").read_text())


def test_its_report_is_read_whole_and_one_failure_outweighs_the_gpus_passes():
    text = (H200 / "report.json").read_text()
    report = Report.model_validate_json(text)
    assert json.loads(report.model_dump_json())["checks"] == json.loads(text)["checks"]
    assert list(map(str, report.gpus)) == ["NVIDIA H200 (681 TFLOP/s in float16)"]
    assert {"gpu-jax:0", "gpu-torch:0"} <= {it.name for it in report.with_status("passed")}
    assert [it.name for it in report.with_status("failed")] == ["providers:jax"]
    assert report.earned_level == "failed"


def test_the_simulated_gpu_is_as_large():
    real = dict(enumerate(DRIVER["attributes"], 1))
    gpu = find_gpu(DRIVER["name"])
    size = gpu_size(gpu)
    assert gpu.compute_capability == f"{real[75]}.{real[76]}"
    assert size.multiprocessors == real[16]
    assert size.threads_per_multiprocessor == real[39]
    assert size.blocks_per_multiprocessor == real[106]
    assert size.shared_per_multiprocessor == real[81]
    assert size.shared_per_block == real[97]
    assert 1 <= size.memory / DRIVER["memory"] < 1.01  # the driver keeps some


def test_the_simulated_driver_knows_as_much_and_no_more():
    release = release_of_driver(DRIVER["driver"])
    assert release.code == DRIVER["cuda"]
    assert release.attributes == len(DRIVER["attributes"]) + 1
    assert ".".join(map(str, release.ptx)) == DRIVER["newest_ptx"]
    assert len(release.calls) == DRIVER["calls_found"]
    assert set(DRIVER["calls_missing"]) <= driver_releases()[-1].calls.keys() - release.calls.keys()
