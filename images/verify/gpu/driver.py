"""The CUDA driver API and NVML through ctypes. Only child processes call these."""

from __future__ import annotations

import ctypes
import os
import re
from pathlib import Path
from typing import Any, Iterator

from verify.loader import path_of
from verify.lockfile import Lock
from verify.outcome import PASSED, SKIPPED, TROUBLE, Outcome

NEEDED_MEMORY = 1 << 30  # beyond a context: kernels of cuDNN and cuBLAS, and their workspaces

_STUB_LIBRARY, _NO_DEVICE = 34, 100
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_TEXT_SIZE = 256
_EXPLANATIONS = {
    2: "its memory is used up",
    46: "it is busy: another process holds it in exclusive mode, or computing on it is prohibited",
    214: "it has an uncorrectable memory error",
    802: "the system is not ready; on NVSwitch machines, start nvidia-fabricmanager",
    803: "libcuda and the kernel module differ in version; reboot after a driver update",
    804: "a cuda-compat library is in use, which this GPU does not support; update the driver",
    999: "the driver is in a bad state; check that /dev/nvidia-uvm is there",
}


class DriverError(Exception):
    def __init__(self, call: str, code: int) -> None:
        explanation = _EXPLANATIONS.get(code, "see `nvidia-smi` and the kernel log")
        super().__init__(f"{call} gave CUDA error {code}: {explanation}")
        self.code = code


class _Cuda:
    def __init__(self) -> None:
        self.library = ctypes.CDLL("libcuda.so.1")

    def call(self, name: str, *arguments: Any) -> None:
        code = getattr(self.library, name)(*arguments)
        if code:
            raise DriverError(name, code)

    def number(self, name: str, *arguments: Any) -> int:
        answer = ctypes.c_int()
        self.call(name, ctypes.byref(answer), *arguments)
        return answer.value

    def text(self, name: str, *arguments: Any) -> ctypes.Array[ctypes.c_char]:
        answer = ctypes.create_string_buffer(_TEXT_SIZE)
        self.call(name, answer, *arguments)
        return answer


def survey(lock: Lock | None) -> Outcome:
    """The driver's versions, and a CUDA_VISIBLE_DEVICES value for everything that may be a GPU."""
    try:
        cuda = _Cuda()
    except OSError as error:
        if "No such file" in str(error):
            return Outcome(SKIPPED, "there is no NVIDIA driver (libcuda.so.1)")
        return Outcome(TROUBLE, f"the NVIDIA driver does not load: {error}")
    if hasattr(cuda.library, "jaxbake_simulated"):
        return Outcome(
            TROUBLE,
            f"{path_of(cuda.library)} is jaxbake's simulated GPU, which computes nothing and can "
            "verify no image; take it off the library path",
        )
    nvml = _nvml()
    data: dict[str, Any] = {"driver": _kernel_driver(nvml)}
    try:
        cuda.call("cuInit", 0)
        count = cuda.number("cuDeviceGetCount")
        known = cuda.number("cuDriverGetVersion")
    except DriverError as error:
        if error.code in (_NO_DEVICE, _STUB_LIBRARY):
            return Outcome(SKIPPED, "the NVIDIA driver shows no GPU", data=data)
        return Outcome(TROUBLE, f"the NVIDIA driver does not start: {error}", data=data)
    library = re.search(r"\.so\.(\d{3,}(\.\d+)+)$", path_of(cuda.library))
    data.update(
        driver_library=library[1] if library else None,
        driver_cuda=f"{known // 1000}.{known % 1000 // 10}",
        selectors=_selectors(count, nvml),
    )
    return Outcome(PASSED, "", data=data)


def _selectors(count: int, nvml: ctypes.CDLL | None) -> list[str]:
    # CUDA shows a process one MIG slice at most, and then no whole GPU, so its count falls short.
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is not None:
        named = [each.strip() for each in chosen.split(",")]
        return named if "MIG-" in chosen else named[:count]
    uuids = list(_uuids(nvml)) if nvml else []
    if any(uuid.startswith("MIG-") for uuid in uuids):
        return uuids
    return [str(index) for index in range(count)]


def describe(lock: Lock | None) -> Outcome:
    """The one GPU that CUDA_VISIBLE_DEVICES leaves."""
    try:
        cuda = _Cuda()
        cuda.call("cuInit", 0)
        device = cuda.number("cuDeviceGet", 0)
        major = cuda.number("cuDeviceGetAttribute", _CAPABILITY_MAJOR, device)
        minor = cuda.number("cuDeviceGetAttribute", _CAPABILITY_MINOR, device)
        name = cuda.text("cuDeviceGetName", _TEXT_SIZE, device).value.decode(errors="replace")
        # Only the second version, from CUDA 11.4 on, tells the slices of one GPU apart.
        tells_slices_apart = hasattr(cuda.library, "cuDeviceGetUuid_v2")
        uuid = cuda.text("cuDeviceGetUuid_v2", device).raw[:16].hex() if tells_slices_apart else ""
    except DriverError as error:
        return Outcome(SKIPPED if error.code == _NO_DEVICE else TROUBLE, str(error))
    data = {"name": name, "compute_capability": f"{major}.{minor}", "uuid": uuid}
    return Outcome(PASSED, "", data=data)


def has_room(lock: Lock | None, gpu: str) -> Outcome:
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    context = ctypes.c_void_p()
    try:
        cuda = _Cuda()
        cuda.call("cuInit", 0)
        cuda.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), cuda.number("cuDeviceGet", 0))
        cuda.call("cuCtxSetCurrent", context)
        cuda.call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    except DriverError as error:
        return Outcome(TROUBLE, f"{gpu} cannot be used: {error}")
    state = f"{gpu} has {free.value >> 20} of {total.value >> 20} MiB free"
    if free.value < NEEDED_MEMORY:
        return Outcome(
            TROUBLE, f"{state}, and the checks need {NEEDED_MEMORY >> 20}; free it and rerun"
        )
    return Outcome(PASSED, state)


def _nvml() -> ctypes.CDLL | None:
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        return None if nvml.nvmlInit_v2() else nvml
    except (OSError, AttributeError):
        return None


def _kernel_driver(nvml: ctypes.CDLL | None) -> str | None:
    answer = ctypes.create_string_buffer(_TEXT_SIZE)
    if nvml and not nvml.nvmlSystemGetDriverVersion(answer, _TEXT_SIZE):
        return answer.value.decode()
    try:
        match = re.search(r"\s(\d{3,}(\.\d+)+)\s", Path("/proc/driver/nvidia/version").read_text())
    except OSError:
        return None
    return match[1] if match else None


def _uuids(nvml: ctypes.CDLL) -> Iterator[str]:
    """Of each MIG slice, and of each GPU that has none."""
    count = ctypes.c_uint()
    nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
    for index in range(count.value):
        gpu = ctypes.c_void_p()
        if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(gpu)):
            continue  # not ours to use
        for device in list(_slices(nvml, gpu)) or [gpu]:
            answer = ctypes.create_string_buffer(_TEXT_SIZE)
            if not nvml.nvmlDeviceGetUUID(device, answer, _TEXT_SIZE):
                yield answer.value.decode()


def _slices(nvml: ctypes.CDLL, gpu: ctypes.c_void_p) -> Iterator[ctypes.c_void_p]:
    most = ctypes.c_uint()
    if hasattr(nvml, "nvmlDeviceGetMaxMigDeviceCount"):
        nvml.nvmlDeviceGetMaxMigDeviceCount(gpu, ctypes.byref(most))
    for index in range(most.value):
        device = ctypes.c_void_p()
        if not nvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, index, ctypes.byref(device)):
            yield device
