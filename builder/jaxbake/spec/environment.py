"""The environment variables that a lock gives its image."""

from jaxbake.compat import required_cuda
from jaxbake.compat.versions import numbers
from jaxbake.lock.model import Lock
from jaxbake.spec.paths import DEVEL, OWN_FOLDER

# Where GPU runtimes mount the driver. Anything more could shadow the wheels.
DRIVER_FOLDERS = "/usr/local/nvidia/lib:/usr/local/nvidia/lib64"
# Where a base keeps CUDA, and need not have told ldconfig.
SYSTEM_CUDA_FOLDERS = "/usr/local/cuda/lib64:/usr/local/cuda/extras/CUPTI/lib64"
CONSTRAINTS = f"{OWN_FOLDER}/constraints.txt"


def image_environment(lock: Lock) -> dict[str, str]:
    environment = {
        "NVIDIA_VISIBLE_DEVICES": "all",  # first, as the Dockerfile's `system` stage puts it
        "PYTHONNOUSERSITE": "1",
        "LD_LIBRARY_PATH": DRIVER_FOLDERS,
        "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
        "NVIDIA_REQUIRE_CUDA": f"cuda>={required_cuda(lock.envelope.driver)}",
        **_gpu_or_error(lock),
        "PIP_CONSTRAINT": CONSTRAINTS,
        "UV_CONSTRAINT": CONSTRAINTS,
        "UV_SYSTEM_PYTHON": "1",  # /opt/python is no virtual environment
    }
    if lock.libraries == "system":
        environment["LD_LIBRARY_PATH"] += f":{SYSTEM_CUDA_FOLDERS}"
    if lock.torch_mode in ("shared", "separate"):
        environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if lock.devel:
        environment["CUDA_HOME"] = f"{DEVEL}/cuda" if lock.toolchain else "/usr/local/cuda"
        environment["TORCH_CUDA_ARCH_LIST"] = ";".join(lock.devel.architectures)
    return environment


def _gpu_or_error(lock: Lock) -> dict[str, str]:
    """These ask for the GPU. images/fetch/startup makes it an error when there is none."""
    if _obeys_platforms(lock.main.versions["jax"]):
        return {"JAX_PLATFORMS": "cuda,cpu"}  # `cuda` alone breaks host callbacks
    return {"JAX_PLATFORM_NAME": "gpu"}


def _obeys_platforms(jax: str) -> bool:
    """An older JAX passes over a backend that fails, and before 0.3.11 knows none named `cuda`."""
    return numbers(jax) >= (0, 3, 14)
