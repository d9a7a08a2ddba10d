"""Small native libraries for the verifier's tests: made-up CUDA libraries, and a driver."""

import struct
import subprocess
import tempfile
from functools import cache
from pathlib import Path


@cache
def shared_library(soname, source="", *flags):
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder, soname)
        command = ["gcc", "-shared", "-fPIC", "-w", f"-Wl,-soname,{soname}", "-o", target]
        subprocess.run([*command, "-x", "c", "-", *flags], input=source.encode(), check=True)
        return target.read_bytes()


def fatbin(*targets):
    """Device code as nvcc lays it out, for names such as sm_80, sm_90a and compute_90."""
    images = b""
    for target in targets:
        kind, _, name = target.partition("_")
        flags = {"a": 1 << 20, "f": 1 << 21}.get(name[-1], 0)
        header = (1 if kind == "compute" else 2, 64, 8192, int(name.rstrip("af")), flags)
        images += struct.pack("<H2xIQ12xI8xQ16x", *header) + bytes(8192)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(images)) + images


def in_section(data, section=".nv_fatbin"):
    values = ",".join(f"[{index}]={byte}" for index, byte in enumerate(data) if byte)
    name = section.strip("._")
    return f'__attribute__((section("{section}"))) char {name}[{len(data)}] = {{{values}}};\n'


def cuda_library(soname, version, targets=("sm_70", "sm_80", "sm_90"), extra=""):
    """A library that tells its version the way the real one of this name does."""
    family = soname.removeprefix("lib").partition(".")[0]
    major, minor, patch = version.split(".")[:3]
    if family == "cudart":
        source = f"int cudaRuntimeGetVersion(int *v) {{ *v = {major}000 + {minor}0; return 0; }}"
    else:
        parts = f"(int[]){{{major}, {minor}, {patch}}}"
        source = f"int {family}GetProperty(int i, int *v) {{ *v = {parts}[i]; return 0; }}"
    return shared_library(soname, source + in_section(fatbin(*targets)) + extra)


def driver_files(extra=""):
    source = Path(__file__).with_name("stand_in_driver.c").read_text() + extra
    return {name: shared_library(name, source) for name in ("libcuda.so.1", "libnvidia-ml.so.1")}


def gpu(name="NVIDIA A100", capability="8.0", free_mib=40000, context_error=0, uuid=None):
    return uuid, f"{name},{capability.replace('.', ',')},{free_mib},{context_error}"


def driver_variables(*gpus, driver="550.54.15", cuda=12040, init=0):
    entries = (f"{uuid or f'GPU-{index}'},{rest}" for index, (uuid, rest) in enumerate(gpus))
    return {
        "STAND_IN_GPUS": ";".join(entries),
        "STAND_IN_DRIVER": driver,
        "STAND_IN_CUDA": str(cuda),
        "STAND_IN_INIT": str(init),
    }
