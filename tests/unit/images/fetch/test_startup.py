"""The start-up modules on made-up packages. The real JAX is in the integration tests."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.small_project import ROOT

CONFIG = """
import os
class Config:
    values = {name.lower(): os.getenv(name) for name in ("JAX_PLATFORMS", "JAX_PLATFORM_NAME")}
    update = values.__setitem__
config = Config()
"""
BRIDGE = """
import os
from jax._src.config import config
def backends():
    import jax_plugins.xla_cuda12 as plugin
    plugin.initialize()
    if os.getenv("CUDA") == "raises":
        raise RuntimeError("cuInit failed")
    is_off = os.getenv("CUDA") == "absent" or config.values["jax_platforms"] == "cpu"
    return ["cpu"] if is_off else ["cuda", "cpu"]
"""
PLUGIN = """
def _check_cuda_versions(raise_on_first_error):
    print("calls the driver")
def initialize():
    _check_cuda_versions(raise_on_first_error=True)
"""
MACHINE = """
import ctypes, os, _jaxbake
exists = os.path.exists
os.path.exists = lambda path: path == {device!r} if str(path)[:5] == "/dev/" else exists(path)
ctypes.CDLL = lambda name: open(os.getenv("DRIVER", os.devnull)).close()
"""
COMPUTE = "from jax._src.xla_bridge import *; print(*backends())"
WAYS_OUT = ("--gpus all", "--nv", "JAX_PLATFORMS=cpu")


@pytest.fixture
def python(tmp_path):
    shutil.copytree(ROOT / "images/fetch/startup", tmp_path / "_jaxbake")
    files = {"jax/_src/config.py": CONFIG, "jax/_src/xla_bridge.py": BRIDGE}
    files |= {"jax_plugins/xla_cuda12.py": PLUGIN, "triton.py": "", "cc": ""}
    files |= {"jupyter_core/paths.py": "SYSTEM_CONFIG_PATH = []"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def run(program, device=None, **variables):
        start = MACHINE.format(device=device)
        command = [sys.executable, "-S", "-c", start + program]
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("asks", [{"JAX_PLATFORMS": "cuda,cpu"}, {"JAX_PLATFORM_NAME": "gpu"}])
@pytest.mark.parametrize(
    ("device", "cuda", "cause"),
    [(None, "", "has no GPU"), ("/dev/dxg", "raises", "cuInit"), ("/dev/dxg", "absent", "cannot")],
)
def test_without_a_usable_gpu_only_computing_raises(python, asks, device, cuda, cause):
    run = python(f"import jax._src.xla_bridge; print('in')\n{COMPUTE}", device, CUDA=cuda, **asks)
    assert (run.returncode, run.stdout.split()[0]) == (1, "in")
    assert all(words in run.stderr for words in (cause, *WAYS_OUT)), run.stderr


@pytest.mark.parametrize("device", ["/dev/nvidiactl", "/dev/nvidia0", "/dev/dxg"])
def test_with_a_gpu_both_backends_start_after_the_plugins_check(python, device):
    run = python(COMPUTE, device, JAX_PLATFORMS="cuda,cpu")
    assert run.stdout == "calls the driver\ncuda cpu\n"


@pytest.mark.parametrize("device", [None, "/dev/nvidiactl"])
@pytest.mark.parametrize("older", [{}, {"JAX_PLATFORM_NAME": "gpu"}])
def test_one_variable_runs_on_the_cpu_and_spares_the_driver(python, device, older):
    run = python(COMPUTE, device, JAX_PLATFORMS="cpu", **older)
    assert (run.stdout, run.stderr) == ("cpu\n", "")


def test_devices_without_the_drivers_library_spare_it_too(python):
    run = python(COMPUTE, "/dev/nvidia0", JAX_PLATFORMS="cuda,cpu", DRIVER="none", CUDA="raises")
    assert (run.stdout, "--nv" in run.stderr) == ("", True)


def test_a_program_can_ask_for_the_cpu_itself(python):
    asks = "from jax._src.xla_bridge import config; config.update('jax_platforms', 'cpu')\n"
    assert python(asks + COMPUTE, JAX_PLATFORMS="cuda,cpu").stdout == "cpu\n"


def test_starting_python_imports_nothing_else(tmp_path, python):
    program = "import sys; had = {*sys.modules}; import _jaxbake; print(*{*sys.modules} - had)"
    said = subprocess.check_output([sys.executable, "-S", "-c", program], cwd=tmp_path, text=True)
    assert said == "_jaxbake\n"


def test_triton_gets_the_images_compiler_only_where_there_is_no_other(python, tmp_path):
    program = (
        "from _jaxbake import torch_compile as it; it.COMPILER = it.Path('cc')\n"
        "import triton; print(os.getenv('CC'))"
    )
    assert python(program, PATH=tmp_path).stdout == "cc\n"
    assert python(program, PATH=tmp_path, CC="icc").stdout == "icc\n"
    (tmp_path / "gcc").touch(0o755)
    assert python(program, PATH=tmp_path).stdout == "None\n"


def test_a_uid_without_an_entry_gets_a_name_and_no_other_loses_its_own(python):
    program = "os.getuid = lambda: 54321; import getpass; print(getpass.getuser())"
    assert python(program).stdout == "uid_54321\n"
    assert python(program, USER="ada").stdout == "ada\n"


def test_jupyter_gets_a_private_home_only_where_it_has_none(python, tmp_path):
    program = "import jupyter_core.paths; print(os.environ['HOME'], end='')"
    homeless = {"HOME": os.devnull + "/none", "TMPDIR": tmp_path}
    home = tmp_path / f"home_uid_{os.getuid()}"
    assert python(program, HOME=tmp_path).stdout == str(tmp_path)
    assert [python(program, **homeless).stdout for _ in range(2)] == [str(home)] * 2
    assert home.stat().st_mode & 0o777 == 0o700
    home.chmod(0o777)  # others could read the server's token there
    other = Path(python(program, **homeless).stdout)
    assert (other != home, other.parent, other.stat().st_mode & 0o777) == (True, tmp_path, 0o700)


def test_tritons_cache_moves_only_from_a_home_that_cannot_be_written(python, tmp_path):
    program = "os.getuid = lambda: 54321; import triton; print(os.getenv('TRITON_CACHE_DIR'))"
    homeless = {"HOME": os.devnull + "/none", "TMPDIR": tmp_path}
    assert python(program, **homeless).stdout == f"{tmp_path}/torchinductor_uid_54321/triton\n"
    assert python(program, **homeless, TRITON_CACHE_DIR="mine").stdout == "mine\n"
    assert python(program, HOME=tmp_path).stdout == "None\n"
