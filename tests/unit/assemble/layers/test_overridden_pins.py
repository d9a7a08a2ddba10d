"""Where the lock overrides torch's pins, a child image can still add a package that needs torch."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from uv import find_uv_bin

from fetch import overrides
from jaxbake.assemble.layers.overrides import amendments
from jaxbake.assemble.layers.parts import InstalledWheel
from jaxbake.assemble.layers.wheel import Scheme
from jaxbake.lock.model import Environment
from jaxbake.render.constraints import constraints
from support.made_up_stack import Stack
from support.odd_wheels import locked, record_hash
from support.wheels import make_wheel

NCCL, NVRTC = "nvidia-nccl-cu13", "nvidia-cuda-nvrtc"
PACKAGES = {
    "torch": ("2.10.0", [f'{NCCL}==2.27.7; os_name == "posix"', "cuda-toolkit[nvrtc]==13.0.2"]),
    "cuda-toolkit": ("13.0.2", [f'{NVRTC}==13.0.88.*; extra == "nvrtc"']),
    NCCL: ("2.28.9", []),
    NVRTC: ("13.1.80", []),
}


@pytest.fixture
def stack(tmp_path):
    stack, rows = Stack(tmp_path / "python"), []
    for name, (version, requires) in PACKAGES.items():
        stack.install(name, version, requires)
        [path] = (stack.folder / "wheels").glob(f"{name.replace('-', '_')}-*")
        rows.append(locked(path, name).model_copy(update={"version": version}))
    stack.environment = Environment(wheels=tuple(rows), overridden=(NVRTC, NCCL))
    stack.lock_file.write_text(json.dumps({"main": stack.environment.model_dump()}))
    return stack


def amend(stack):
    subprocess.run([stack.python, "-I", overrides.__file__, stack.lock_file, "main"], check=True)


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_a_package_that_needs_torch_installs_and_moves_nothing(stack, tmp_path, installer):
    make_wheel(tmp_path / "more", "trainer", "1.0", ["torch"])
    make_wheel(tmp_path / "more", NCCL, "2.27.7")
    make_wheel(tmp_path / "more", NVRTC, "13.0.88")
    (tmp_path / "constraints.txt").write_text(constraints(stack.environment))
    command = {
        "pip": [sys.executable, "-m", "pip", "--python", stack.python, "install"],
        "uv": [find_uv_bin(), "pip", "install", "--no-cache", "--python", stack.python],
    }[installer]
    command += ["--no-index", "-f", "more", "-c", "constraints.txt", "trainer"]

    def install():
        return subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True)

    assert NCCL in (refused := install()).stdout + refused.stderr or NVRTC in refused.stderr
    assert refused.returncode == 1
    amend(stack)
    assert (done := install()).returncode == 0, done.stderr
    assert {path.stem for path in stack.site.glob("[nt]*.dist-info")} == {
        *("nvidia_nccl_cu13-2.28.9", "nvidia_cuda_nvrtc-13.1.80", "torch-2.10.0", "trainer-1.0")
    }


def test_both_engines_write_the_same_metadata_and_record_it(stack):
    amend(stack)
    scheme = Scheme(str(stack.folder), "{}.{}".format(*sys.version_info))
    wheels = [InstalledWheel(wheel, scheme) for wheel in stack.environment.wheels]
    context = SimpleNamespace(downloaded=lambda wheel: stack.folder / "wheels" / wheel.file)
    parts = amendments(stack.environment, wheels)
    files = {Path(e.path): b"".join(e.chunks()) for part in parts for e in part.entries(context)}
    assert sorted(path.name for path in files) == ["METADATA"] * 2 + ["RECORD"] * 2
    for path in (path for path in files if path.name == "METADATA"):
        assert files[path] == path.read_bytes()
        row = f"/METADATA,{record_hash(files[path])},{len(files[path])}".encode()
        assert row in files[path.with_name("RECORD")]
        assert row in path.with_name("RECORD").read_bytes()
    assert amendments(stack.environment.model_copy(update={"overridden": ()}), wheels) == []
