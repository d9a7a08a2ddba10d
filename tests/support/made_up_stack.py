"""A Python environment of small made-up CUDA wheels, for running the real verifier quickly."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

from support.native import cuda_library
from support.wheels import make_wheel

VERIFIER = Path(__file__).parents[2] / "images/verify"
CUDA = {
    "cuda-runtime": ("libcudart.so.12", "12.3.101"),
    "cublas": ("libcublas.so.12", "12.3.4.1"),
    "cusparse": ("libcusparse.so.12", "12.2.0.103"),
    "cusolver": ("libcusolver.so.11", "11.5.4.101"),
    "cufft": ("libcufft.so.11", "11.0.12.1"),
    "cudnn": ("libcudnn.so.9", "9.10.2.21"),
}
IMAGE_VARIABLES = {
    "PYTHONNOUSERSITE": "1",
    "JAX_PLATFORMS": "cuda,cpu",
    "LD_LIBRARY_PATH": "/usr/local/nvidia/lib:/usr/local/nvidia/lib64",
    "NVIDIA_VISIBLE_DEVICES": "all",
    "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
    "NVIDIA_REQUIRE_CUDA": "cuda>=12.0",
    "PIP_CONSTRAINT": "constraints.txt",
    "UV_CONSTRAINT": "constraints.txt",
    "CUDA_VISIBLE_DEVICES": "no-such-gpu",  # whatever the machine that runs the tests has
}


def lock_document(wheels=None, **changes):
    def environment(versions):
        return {"wheels": [{"name": name, "version": each} for name, each in versions.items()]}

    if "torch" in changes:
        changes["torch"] = environment(changes["torch"])
    return {
        "version": 1,
        "id": "made-up",
        "cuda": "12.3",
        "cudnn": "9.10.2.21",
        "gpus": [{"name": "A100", "compute_capability": "8.0"}],
        "envelope": {"compute_capabilities": ["7.0", "8.0", "9.0"], "driver": "525.60.13"},
        "python": {"version": ".".join(map(str, sys.version_info[:3]))},
        "main": environment(wheels or {}),
        **changes,
    }


def run_verifier(python, *arguments, env=None):
    variables = {name: value for name, value in (env or os.environ).items() if value is not None}
    command = [python, VERIFIER, *map(str, arguments)]
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)


def checks_of(run):
    return {check["name"]: check for check in json.loads(run.stdout)["checks"]}


class Stack:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder = folder
        self.python = folder / "bin/python"
        self.site = next(folder.glob("lib/python*/site-packages"))
        self.lock_file = folder / "lock.json"
        self.variables = {"PATH": f"{folder}/bin:{os.defpath}", **IMAGE_VARIABLES}
        self.versions = {}

    def install(self, name, version, requires=(), files=None):
        self.uninstall(name)
        wheel = make_wheel(self.folder / "wheels", name, version, requires, files=files)
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(self.site)
        self.versions[name] = version

    def install_cuda(self, part, version=None, library=None):
        soname, usual = CUDA[part]
        files = {
            "nvidia/__init__.py": "",
            str(self.library(part).relative_to(self.site)): library
            or cuda_library(soname, version or usual),
        }
        self.install(f"nvidia-{part}-cu12", version or usual, files=files)

    def uninstall(self, name):
        if self.versions.pop(name, None):
            [info] = self.site.glob(f"{name.replace('-', '_')}-*.dist-info")
            shutil.rmtree(info)

    def library(self, part):
        return self.site / "nvidia" / part.replace("-", "_") / "lib" / CUDA[part][0]

    def lock(self, **changes):
        self.lock_file.write_text(json.dumps(lock_document(self.versions, **changes)))

    def run(self, *arguments, locked=True, **variables):
        lock = ["--lock", self.lock_file] if locked else []
        return run_verifier(self.python, *lock, *arguments, env={**self.variables, **variables})

    def check(self, name, *arguments, **options):
        return checks_of(self.run("--json", "--only", name, *arguments, **options))[name]


def sound_stack(folder):
    stack = Stack(folder)
    stack.install("numpy", "2.1.0")
    stack.install("jaxlib", "0.6.2", ["numpy>=1.26"])
    stack.install("jax", "0.6.2", ["jaxlib==0.6.2", 'flax; extra == "models"'])
    stack.install("jax-cuda12-plugin", "0.6.2", ["jax-cuda12-pjrt==0.6.2"])
    stack.install("jax-cuda12-pjrt", "0.6.2")
    stack.install("tqdm", "4.66.0")
    for part in CUDA:
        stack.install_cuda(part)
    stack.lock()
    return stack


def assert_failed(check, *words):
    assert check["status"] == "failed", check
    assert "Fix: " in check["detail"]
    assert not [word for word in words if str(word) not in check["detail"]], check["detail"]


def assert_passed(check, warning=None):
    assert check["status"] == "passed", check["detail"]
    if warning:
        assert warning in "\n".join(check["warnings"])
    else:
        assert not check["warnings"]
