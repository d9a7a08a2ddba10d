"""When `gpu-torch-compile` is tried, with a made-up torch that gets no further than the GPU."""

import pytest

from verify.outcome import FAILED, SKIPPED
from verify.process import Job, Launcher

PTXAS = """#!/bin/sh
case $1 in
    --version) echo 'Cuda compilation tools, V{}';;
    -arch=sm_121a) exit 1;;
esac
"""
CHOICE = """import pathlib
def get_ptxas(sm):
    return pathlib.Path(__file__).parent / ("bin/ptxas" + "-blackwell" * (sm >= 100)), ""
"""


@pytest.fixture
def attempt(tmp_path):
    files = {
        "numpy.py": "",
        "torch.py": "class cuda:\n def init(): raise RuntimeError('reached')\n__version__ = '2.9'",
        "triton/__init__.py": "__version__ = '3.4.0'",
        "triton/backends/nvidia/driver.py": f"def libcuda_dirs(): return [{str(tmp_path)!r}]",
        "triton/backends/nvidia/bin/ptxas": PTXAS.format("12.8.93"),
        "triton/backends/nvidia/bin/ptxas-blackwell": PTXAS.format("13.1.80"),
        "triton/backends/nvidia/compiler.py": CHOICE,
        "libcuda.so": "",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
        (tmp_path / name).chmod(0o755)

    def run(capability="9.0", **variables):
        arguments = {"gpu": "GPU 0", "capability": capability, "driver_cuda": "12.8"}
        env = {"PYTHONPATH": str(tmp_path), "CC": "cc", **variables}
        return Launcher(None, 60).run(Job("gpu.torch_compile:computes", arguments, env))

    return run


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"CC": "", "PATH": "/nowhere"}, "no C compiler"),
        ({"capability": "7.0"}, "needs compute capability 8.0"),
        ({"capability": "12.1"}, "does not know sm_121a"),
        ({"capability": "10.0"}, "assembles with CUDA 13.1.80, and the driver knows 12.8"),
    ],
)
def test_what_triton_lacks_is_the_reason_for_a_skip(attempt, changes, reason):
    outcome = attempt(**changes)
    assert (outcome.status, reason in outcome.detail) == (SKIPPED, True)


def test_it_is_tried_where_triton_can_link_to_the_driver(attempt, tmp_path):
    outcome = attempt()
    assert (outcome.status, "on the GPU: reached" in outcome.detail) == (FAILED, True)
    (tmp_path / "libcuda.so").unlink()
    assert "finds no libcuda.so" in attempt().detail
