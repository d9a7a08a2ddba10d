"""The rule book: facts as data, rules as pure functions."""

from jaxbake.compat.gpus import architecture_gpu, find_gpu, gpu_candidates, gpu_names
from jaxbake.compat.model import Finding, Gpu, Severity, Stack

__all__ = [
    "Finding",
    "Gpu",
    "Severity",
    "Stack",
    "architecture_gpu",
    "find_gpu",
    "gpu_candidates",
    "gpu_names",
]
