"""What an install in a child image must leave alone."""

import re
from collections.abc import Iterable, Iterator

from jaxbake.compat import component_of, wheel_name
from jaxbake.lock.model import Environment

_STACK = re.compile(r"jax|jaxlib|jax-cuda.*|nvidia-.*|cuda-.*|torch|triton|numpy|scipy|ml-dtypes")
_CUDA_MAJORS = (11, 12, 13)  # those that have wheels
_LIBRARIES = ("cudart", "cublas", "cufft", "cusolver", "cusparse", "cudnn", "nccl")


def constraints(environment: Environment) -> str:
    versions = environment.versions
    pins = [f"{name}=={version}\n" for name, version in versions.items() if _STACK.fullmatch(name)]
    barred = [f"{name}<0\n" for name in _second_copies(versions) if name not in versions]
    why = "# No release of these may come: each would hide or overwrite a library of the stack.\n"
    return "".join([*pins, why, *barred])


def _second_copies(installed: Iterable[str]) -> Iterator[str]:
    """No pin stops these, having other names: nvidia-cudnn-cu13 has the files of -cu12.

    Where the base provides NVIDIA's libraries, that is all of their wheels.
    """
    own = {found[1] for found in map(component_of, installed) if found}
    for major in _CUDA_MAJORS:
        if major not in own:
            yield from (wheel_name(component, major) for component in _LIBRARIES)
            yield from (f"jax-cuda{major}-{part}" for part in ("pjrt", "plugin"))
