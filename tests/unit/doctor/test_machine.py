"""GPUs, drivers, Python and variables."""

import pytest

from support.pastes import examine, pip_list, smi_table, working


@pytest.mark.parametrize(
    ("text", "capabilities", "driver"),
    [
        (smi_table("NVIDIA H100 80GB HBM3", "550.54.15", count=2), ["9.0", "9.0"], "550.54.15"),
        (smi_table("Tesla V100-SXM2...", "470.82"), ["7.0"], "470.82"),
        (smi_table("GeForce RTX 208...", "440.100"), ["7.5"], "440.100"),
        (smi_table("Tesla T4", "470.82", 2) + smi_table("Tesla P4", "535.1"), ["6.1"], "535.1"),
        (
            smi_table("NVIDIA GeForce ...", "525.85") + "GPU 0: NVIDIA GeForce RTX 4090 (UUID: G)",
            ["8.9"],
            "525.85",
        ),
        ("GPU 0: Tesla T4 (UUID: GPU-1)\nGPU 1: NVIDIA L4 (UUID: GPU-2)", ["7.5", "8.9"], None),
        ("name, driver_version\nNVIDIA A10G, 535.183.01", ["8.6"], "535.183.01"),
        ("0, 570.86.15, NVIDIA Z9000, 9.0, 81559 MiB", ["9.0"], "570.86.15"),
        ("Z9000, 570.86.15, 9.0\nNVIDIA L4, 570.86.15, 8.9", ["9.0", "8.9"], "570.86.15"),
        ("name,compute_cap\nA100-SXM4-40GB,8.0\nA100-SXM4-40GB,8.0", ["8.0", "8.0"], None),
        ("Driver Version   : 560.35.03\n  Product Name   : NVIDIA L40S", ["8.9"], "560.35.03"),
        ("NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.54.03  Tue", [], "535.54.03"),
        ("GPU: 4x RTX 3090 (24 GB)\ndriver 535", ["8.6"], "535"),
        ("This happens on our V100 nodes, with driver version 525.105.17.", ["7.0"], "525.105.17"),
        ("It works on an A100 but not on the V100.", [], None),
        ("me@v100-3:/scratch/a100$ ls", [], None),
    ],
)
def test_gpus_and_drivers(text, capabilities, driver):
    stack = examine(text).stack
    assert [gpu.compute_capability for gpu in stack.gpus] == capabilities
    assert stack.driver == driver


@pytest.mark.parametrize("name", ["NVIDIA GeForce ...", "NVIDIA Z9000", "RTX 6000"])
def test_an_unknown_gpu_is_said_to_be_so(name):
    diagnosis = examine(pip_list(working()) + smi_table(name, "570.86.15"))
    first = diagnosis.findings[0]
    assert (diagnosis.verdict, first.rule) == ("unknown", "unknown-gpu")
    assert name in first.message
    assert "compute_cap" in first.fix


def test_the_drivers_cuda_version_is_no_toolkit():
    diagnosis = examine(pip_list(working()) + smi_table("NVIDIA A100-SXM4-40GB", "535.104.05"))
    assert diagnosis.verdict == "ok"


@pytest.mark.parametrize(
    ("text", "python"),
    [
        ("Python 3.10.12 (main, Jun 11 2023) [GCC 11.4.0] on linux", "3.10.12"),
        ("- Python version: 3.9", "3.9"),
        ("  - python=3.11.4=h955ad1f_0", "3.11.4"),
        ('File "/opt/lib/python3.12/site-packages/jax/core.py", line 1', "3.12"),
        ("Python 3.13 is not supported.\npython-dateutil 2.9.0", None),
    ],
)
def test_python(text, python):
    assert examine(text).stack.python == python


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("LD_LIBRARY_PATH=/a:/b", "/a:/b"),
        ('declare -x LD_LIBRARY_PATH="/a b"', "/a b"),
        ("export LD_LIBRARY_PATH=/a\nexport LD_LIBRARY_PATH=/b:${LD_LIBRARY_PATH}", "/b:/a"),
        ("export LD_LIBRARY_PATH=/a${LD_LIBRARY_PATH:+:${LD_LIBRARY_PATH}}", "/a"),
        ("$ LD_LIBRARY_PATH=/a python train.py", "/a"),
        ("$ echo $LD_LIBRARY_PATH\n/a:/b:", "/a:/b"),
        ("No such file or directory; LD_LIBRARY_PATH: /a", "/a"),
        ("$ echo $LD_LIBRARY_PATH\n\n$ ls", None),
        ("LD_LIBRARY_PATH=/a\n$ unset LD_LIBRARY_PATH", None),
        ("Try LD_LIBRARY_PATH=/a", None),
    ],
)
def test_the_library_path(text, path):
    assert examine(text).stack.env.get("LD_LIBRARY_PATH") == path
