"""The simulator's libraries, compiled once for each list of exports, and their settings."""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from jaxbake.cache.memo import remembered
from jaxbake.compat.gpu_sizes import gpu_size, model_of
from jaxbake.platforms import Platform
from jaxbake.progress import Progress
from jaxbake.verify.simulator.compiler import FLAGS, ZIG, compile_library
from jaxbake.verify.simulator.drivers import DriverRelease, release_of_driver
from jaxbake.verify.simulator.model import RealLibrary, SimulatedMachine

DRIVER, NVML, PRELOAD = "libcuda.so.1", "libnvidia-ml.so.1", "libjaxbake-preload.so"
VARIABLE = "JAXBAKE_SIMULATOR_"
_C = Path(__file__).with_name("c")
_SOURCES = {
    "cudart": "runtime.c",
    "cublas": "cublas.c",
    "cublasLt": "cublas_lt.c",
    "cudnn": "cudnn.c",
    "nccl": "nccl.c",
    "cupti": "cupti.c",
}
_NVML_CALLS = """
    nvmlInit_v2 nvmlInitWithFlags nvmlShutdown nvmlErrorString nvmlSystemGetDriverVersion
    nvmlSystemGetCudaDriverVersion_v2 nvmlDeviceGetCount_v2 nvmlDeviceGetHandleByIndex_v2
    nvmlDeviceGetHandleByPciBusId_v2 nvmlDeviceGetName nvmlDeviceGetUUID nvmlDeviceGetFieldValues
    nvmlDeviceGetCurrPcieLinkGeneration nvmlDeviceGetCurrPcieLinkWidth nvmlDeviceGetNvLinkState
    nvmlDeviceGetNvLinkCapability nvmlDeviceGetNvLinkRemotePciInfo_v2 nvmlDeviceGetGpuFabricInfoV
"""


class StandIns:
    def __init__(self, platform: Platform, progress: Progress) -> None:
        self._platform, self._progress = platform, progress

    def preload(self) -> bytes:
        return self._compiled(PRELOAD, _read("preload.c"))

    def driver(self, release: DriverRelease) -> bytes:
        return self._exporting(DRIVER, release.calls, _read("driver.c", "driver_work.c"))

    def nvml(self) -> bytes:
        return self._exporting(NVML, dict.fromkeys(_NVML_CALLS.split(), 0), _read("nvml.c"))

    def library(self, family: str, real: RealLibrary) -> bytes:
        # All but NCCL give their symbols a version that is named after the library.
        version = "" if family == "nccl" else real.soname
        calls = dict.fromkeys(real.exports, 0)
        return self._exporting(real.soname, calls, _read(_SOURCES[family]), version)

    def _exporting(
        self, soname: str, calls: Mapping[str, int], files: Mapping[str, str], version: str = ""
    ) -> bytes:
        names = sorted(calls)
        exported = "".join(f"{name};\n" for name in (*names, "jaxbake_simulated"))
        generated = {
            "soname.inc": f'"{soname}"\n',
            "exports.inc": "".join(f"CALL({name}, {calls[name]})\n" for name in names),
            "exports.map": f"{version} {{\nglobal:\n{exported}local: *;\n}};\n",
        }
        return self._compiled(soname, {**files, **_read("exports.c"), **generated})

    def _compiled(self, soname: str, files: Mapping[str, str]) -> bytes:
        def compile_it() -> str:
            library = compile_library(files, soname, self._platform, self._progress)
            return base64.b64encode(library).decode()

        key = json.dumps([ZIG, FLAGS, self._platform.machine, soname, files])
        return base64.b64decode(remembered("simulator", key, compile_it))


def machine_settings(machine: SimulatedMachine) -> dict[str, str]:
    """The variables from which the stand-ins learn what to play."""
    release = release_of_driver(machine.driver)
    values = {
        # Pallas in jax 0.11.0 and 0.11.1 knows a GPU only by the name that its driver gives.
        "gpu": re.sub(r"^(?=[RG]TX \d+( Ti| SUPER)*$)", "GeForce ", model_of(machine.gpu)),
        "sm": machine.sm,
        **asdict(gpu_size(machine.gpu)),
        "driver": machine.driver if "." in machine.driver else f"{machine.driver}.0.0",
        "driver_cuda": release.code,
        "attributes": release.attributes,
        "ptx": release.ptx[0] * 100 + release.ptx[1],
    }
    return {VARIABLE + name.upper(): str(value) for name, value in values.items()}


def library_settings(libraries: Mapping[str, RealLibrary]) -> dict[str, str]:
    return {VARIABLE + family.upper(): real.version for family, real in libraries.items()}


def _read(*sources: str) -> dict[str, str]:
    names = (*sources, "common.h", "device_code.h")
    return {name: (_C / name).read_text(encoding="utf-8") for name in names}
