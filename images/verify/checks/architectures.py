"""The libraries hold code for each GPU that the cell names."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator

from verify.checks.plugin import native_files
from verify.cuda import files_of, libraries
from verify.fatbin import sm_number, targets
from verify.installed import distributions
from verify.lockfile import Lock
from verify.outcome import SKIPPED, Outcome, verdict

# These serve features that only newer GPUs have, and nothing calls them on the others.
_OPTIONAL = ("cusparseLt", "nvshmem_host", "cufile", "cupti")
_TORCH_KERNELS = ("libtorch_cuda.so", "libtorch_cuda_cu.so", "libtorch_cuda_linalg.so")


def cover_named_gpus(lock: Lock) -> Outcome:
    if not lock.gpus:
        return Outcome(SKIPPED, "the cell names no GPU")
    faults, warnings, with_code = [], [], 0
    through_ptx: dict[str, list[str]] = {}
    for path in _files(lock):
        try:
            found = targets(path)
        except (OSError, ValueError) as error:
            faults.append(f"{path} cannot be read: {error}")
            continue
        with_code += bool(found)
        for gpu, capability in lock.gpus.items() if found else ():
            usable = [target for target in found if target.runs_on(sm_number(capability))]
            if not usable:
                faults.append(
                    f"{path} has no code for {gpu} (compute capability {capability}), only "
                    + " ".join(map(str, sorted(found)))
                )
            elif all(target.ptx for target in usable):
                through_ptx.setdefault(gpu, []).append(path.name)
    if not with_code and not faults:
        return Outcome(SKIPPED, "no library here holds device code")
    for gpu, names in through_ptx.items():
        warnings.append(
            f"{gpu} has only PTX in {', '.join(names)}: the driver compiles it at first use"
        )
    fix = "name the GPU under `gpus:` or with --gpu; `jaxbake plan` then finds versions for it"
    proved = f"{with_code} libraries hold code for {', '.join(lock.gpus)}"
    return verdict(proved, faults, fix, warnings)


def _files(lock: Lock) -> Iterator[Path]:
    for library in libraries(lock):
        if library.family not in _OPTIONAL:
            yield from files_of(library)
    for file in native_files():
        if file.path.endswith(".so") and "mosaic" not in file.path:
            yield Path(file.path)
    torch = distributions().get("torch")
    for file in torch.files if torch else ():
        if file.path.endswith(_TORCH_KERNELS):
            yield Path(file.path)
