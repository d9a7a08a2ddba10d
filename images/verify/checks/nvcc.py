"""A devel image's nvcc builds a kernel that links to the same libraries that JAX uses."""

from __future__ import annotations

import ctypes
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Iterator

from verify.checks.libraries import mapped_copies
from verify.cuda import libraries
from verify.fatbin import sm_number, targets
from verify.lockfile import Lock
from verify.outcome import Fault, Outcome, announce, verdict

FIX = "rebuild the image; with `libraries: system`, take a base that has nvcc, g++ and the headers"
_LINKED = ("cudart", "cublas", "cudnn", "nccl")
_KERNEL = r"""
#include <cublas_v2.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <cudnn.h>
#ifdef WITH_NCCL
#include <nccl.h>
#endif

__global__ void squares(float* out) {
    out[threadIdx.x] = __half2float(__int2half_rn(threadIdx.x * threadIdx.x));
}

extern "C" const char* launch(float* on_host, int count) {
    float* on_gpu;
    cudaError_t error = cudaMalloc(&on_gpu, count * sizeof(float));
    if (!error) squares<<<1, count>>>(on_gpu), error = cudaGetLastError();
    if (!error) error = cudaMemcpy(on_host, on_gpu, count * sizeof(float), cudaMemcpyDefault);
    return error ? cudaGetErrorString(error) : nullptr;
}

extern "C" const char* unlike_its_header() {
    int found = 0;
    cublasGetProperty(MAJOR_VERSION, &found);
    if (found != CUBLAS_VER_MAJOR) return "cuBLAS";
    if (cudnnGetVersion() != CUDNN_VERSION) return "cuDNN";
#ifdef WITH_NCCL
    ncclGetVersion(&found);
    if (found != NCCL_VERSION_CODE) return "NCCL";
#endif
    return nullptr;
}
"""
_THREADS = 32


def is_set_up(lock: Lock) -> Outcome:
    faults = [
        f"{name} is not on PATH" for name in ("nvcc", "g++", "ninja") if not shutil.which(name)
    ]
    home = os.environ.get("CUDA_HOME", "")
    faults += [
        f"CUDA_HOME is {home!r}, which has no {name}"
        for name in ("bin/nvcc", "include/cuda_runtime.h", "lib64/libcudart.so")
        if not Path(home or "/nonexistent", name).exists()
    ]
    if faults:
        return verdict("", faults, FIX)
    for nvcc in (str(shutil.which("nvcc")), f"{home}/bin/nvcc"):
        faults.extend(_release_faults(nvcc, lock))
    host = _run("g++", "-dumpfullversion", "-dumpversion").strip()
    return verdict(f"nvcc {lock.cuda} uses its own ptxas, with g++ {host}", faults, FIX)


def _release_faults(nvcc: str, lock: Lock) -> Iterator[str]:
    steps = _run(nvcc, "--dryrun", "-c", "kernel.cu")
    its_path = re.findall(r"^#\$ PATH=(.*)", steps, re.MULTILINE)
    ptxas = shutil.which("ptxas", path=its_path[-1] if its_path else None)
    if not ptxas:
        yield f"{nvcc} finds no ptxas"
    for tool in filter(None, (nvcc, ptxas)):
        release = re.search(r"release (\d+\.\d+)", _run(tool, "--version"))
        if not release or release[1] != lock.cuda:
            yield f"{tool} is of CUDA {release[1] if release else 'unknown'}, not {lock.cuda}"


def builds_for(lock: Lock, gpu: str, capability: str, run: bool = False) -> Outcome:
    architecture = architecture_for(capability)
    number = architecture.replace("+PTX", "").replace(".", "")
    code = f"compute_{number}" if architecture.endswith("+PTX") else f"sm_{number}"
    provided = {library.family for library in libraries(lock)}
    linked = [family for family in _LINKED if family in provided]
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(folder, "kernel.cu"), Path(folder, "kernel.so")
        source.write_text(_KERNEL)
        announce(f"compiling a kernel for {gpu}")
        _run(
            *("nvcc", f"-gencode=arch=compute_{number},code={code}", "--cudart=shared"),
            *("--shared", "-Xcompiler=-fPIC", "-Xlinker=--no-undefined", "-o", built, source),
            *(f"-l{family}" for family in linked),
            *(["-DWITH_NCCL"] if "nccl" in linked else []),
        )
        faults = list(code_faults(built, {gpu: capability}))
        announce("loading the kernel")
        try:
            kernel = ctypes.CDLL(loadable(built))
        except OSError as error:
            raise Fault(f"what nvcc links does not load: {error}\nFix: {FIX}") from error
    kernel.launch.restype = kernel.unlike_its_header.restype = ctypes.c_char_p
    faults += mapped_copies(lock)
    if unlike := kernel.unlike_its_header():
        faults.append(f"the header of {unlike.decode()} is not that of the library")
    if run and not faults:
        faults += _launch_faults(kernel, gpu)
    did = "runs" if run else "loads"
    return verdict(f"a kernel for {code} links to {', '.join(linked)}, and {did}", faults, FIX)


def _launch_faults(kernel: ctypes.CDLL, gpu: str) -> Iterator[str]:
    announce(f"running the kernel on {gpu}")
    result = (ctypes.c_float * _THREADS)()
    if error := kernel.launch(result, _THREADS):
        yield f"the kernel does not run on {gpu}: {error.decode()}"
    elif list(result) != [index * index for index in range(_THREADS)]:
        yield f"the kernel gives wrong numbers on {gpu}: {list(result)}"


def architecture_for(capability: str) -> str:
    """As in TORCH_CUDA_ARCH_LIST. A GPU newer than nvcc gets PTX of the newest that it knows."""
    known = {int(number) for number in re.findall(r"\bsm_(\d+)\b", _run("nvcc", "--help"))}
    sm = sm_number(capability)
    chosen = max((each for each in known if each <= sm), default=sm)
    return f"{chosen // 10}.{chosen % 10}{'' if chosen == sm else '+PTX'}"


def code_faults(built: Path, gpus: dict[str, str]) -> Iterator[str]:
    held = targets(built, empty_up_to=0)
    for gpu, capability in gpus.items():
        if not any(target.runs_on(sm_number(capability)) for target in held):
            yield f"it holds no code for {gpu}, only {', '.join(sorted(map(str, held)))}"


def loadable(built: Path) -> str:
    """A path from which it can be mapped: `docker run --tmpfs /tmp` forbids that by default."""
    if not os.statvfs(built).f_flag & os.ST_NOEXEC:
        return str(built)
    path = f"/proc/self/fd/{ctypes.CDLL(None).memfd_create(b'built', 0)}"
    shutil.copyfile(built, path)
    return path


def _run(*command: object) -> str:
    words = [str(word) for word in command]
    try:
        run = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        raise Fault(f"{words[0]} does not start: {error}\nFix: {FIX}") from error
    if run.returncode:
        raise Fault(f"`{' '.join(words)}` fails:\n{(run.stdout + run.stderr)[-1500:]}\nFix: {FIX}")
    return run.stdout + run.stderr
