"""With no GPU handed over, JAX raises instead of computing on the CPU."""

from __future__ import annotations

import os
import re

from verify.frameworks import import_framework
from verify.lockfile import Lock
from verify.outcome import PASSED, SKIPPED, Fault, Outcome, announce

_DEVICE = re.compile(r"/dev/(nvidia.*|dxg)")


def raises_without_a_gpu(lock: Lock) -> Outcome:
    if "cpu" in (os.environ.get("JAX_PLATFORMS"), os.environ.get("JAX_PLATFORM_NAME")):
        return Outcome(SKIPPED, "this run's variables ask for the CPU")
    _hide_gpus()
    jax = import_framework("jax")
    announce("computing with no GPU")
    try:
        jax.numpy.ones(2).block_until_ready()
    except RuntimeError as error:
        unhelpful = [] if hasattr(error, "advice") else [f"the error names no way out: {error}"]
        return Outcome(PASSED, "with no GPU, the first computation raises", unhelpful)
    raise Fault(
        "with no GPU, JAX computes on the CPU, so a forgotten `--gpus all` goes unnoticed.\n"
        "Fix: keep jaxbake.pth and the folder _jaxbake in site-packages, or rebuild the image"
    )


def _hide_gpus() -> None:
    """From the driver, and from JAX, which looks for the devices' files."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    exists = os.path.exists
    os.path.exists = lambda path: not _DEVICE.fullmatch(str(path)) and exists(path)
