"""This machine lies within what the image was locked for."""

from __future__ import annotations

from typing import Iterator

from verify.lockfile import Lock
from verify.outcome import Outcome, verdict
from verify.versions import numbers


def holds(
    lock: Lock,
    gpus: list[tuple[str, str]],
    driver: str | None,
    driver_library: str | None,
    driver_cuda: str,
) -> Outcome:
    faults = list(_outside(lock, gpus))
    warnings = []
    newest = max(filter(None, (driver, driver_library)), key=numbers, default=None)
    if newest and numbers(newest) < numbers(lock.driver):
        faults.insert(0, f"the driver is {newest}, and this image needs {lock.driver} or newer")
    elif numbers(driver_cuda)[0] < numbers(lock.cuda)[0]:
        faults.insert(
            0,
            f"the driver supports CUDA up to {driver_cuda}, and this image has CUDA {lock.cuda}, "
            f"which needs driver {lock.driver} or newer",
        )
    elif not newest:
        warnings.append(f"the driver does not tell its version; it supports CUDA {driver_cuda}")
    elif driver and numbers(driver) < numbers(lock.driver):
        warnings.append(f"driver {driver} serves only through the compatibility library {newest}")
    fix = (
        "this image is not for this machine: update the driver, leave the GPU out with "
        "CUDA_VISIBLE_DEVICES, or build a cell whose `gpus:` and `driver:` name this machine"
    )
    names = ", ".join(dict.fromkeys(name for name, _ in gpus))
    return verdict(
        f"the image supports driver {newest or 'unknown'} and {names}", faults, fix, warnings
    )


def _outside(lock: Lock, gpus: list[tuple[str, str]]) -> Iterator[str]:
    for name, capability in gpus:
        if capability not in lock.compute_capabilities:
            yield (
                f"{name} has compute capability {capability}, and this image supports "
                f"{', '.join(lock.compute_capabilities)}"
            )
