"""The rule book: facts as data, rules as pure functions.

To solve a cell: take `cuda_release(cuda)`, a `jax_build` and a `torch_build`; put their pins in a
`Stack` with the cell's `cuda`, GPUs and driver; `judge` it; resolve under `limits` and the pins of
one of the release's patches; `judge` the result as a complete stack; record its `envelope`.
"""

from jaxbake.compat.components import COMPONENTS, STANDALONE, component_of, prose_name, wheel_name
from jaxbake.compat.constraints import envelope, limits, misfits
from jaxbake.compat.gpus import architecture_gpu, find_gpu, gpu_candidates, gpu_names
from jaxbake.compat.lookup import (
    base_image,
    component_versions,
    cuda_release,
    cuda_versions,
    driver_cuda,
    jax_build,
    jax_builds,
    jax_release,
    jax_versions,
    release_of,
    required_cuda,
    torch_build,
    torch_builds,
    torch_versions,
)
from jaxbake.compat.mending import apply_pins
from jaxbake.compat.model import Envelope, Finding, Gpu, Limit, Severity, Stack
from jaxbake.compat.rows import CudaPatch, CudaRelease, JaxBuild, JaxRelease, TorchBuild
from jaxbake.compat.tables import Facts, facts
from jaxbake.compat.verdict import judge

__all__ = [
    "COMPONENTS",
    "STANDALONE",
    "CudaPatch",
    "CudaRelease",
    "Envelope",
    "Facts",
    "Finding",
    "Gpu",
    "JaxBuild",
    "JaxRelease",
    "Limit",
    "Severity",
    "Stack",
    "TorchBuild",
    "apply_pins",
    "architecture_gpu",
    "base_image",
    "component_of",
    "component_versions",
    "cuda_release",
    "cuda_versions",
    "driver_cuda",
    "envelope",
    "facts",
    "find_gpu",
    "gpu_candidates",
    "gpu_names",
    "jax_build",
    "jax_builds",
    "jax_release",
    "jax_versions",
    "judge",
    "limits",
    "misfits",
    "prose_name",
    "release_of",
    "required_cuda",
    "torch_build",
    "torch_builds",
    "torch_versions",
    "wheel_name",
]
