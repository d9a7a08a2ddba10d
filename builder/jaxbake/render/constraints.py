"""What an install in a child image must leave alone."""

from collections.abc import Iterable, Iterator

from jaxbake.compat import component_of, facts, wheel_name
from jaxbake.compat.components import STACK, TORCH_FAMILY
from jaxbake.lock.model import Environment

_LIBRARIES = ("cudart", "cublas", "cufft", "cusolver", "cusparse", "cudnn", "nccl")


def constraints(environment: Environment) -> str:
    versions = environment.versions
    pins = [f"{name}=={version}\n" for name, version in versions.items() if _is_pinned(name)]
    barred = [f"{name}<0\n" for name in _second_copies(versions) if name not in versions]
    why = "# No release of these may come: each would hide or overwrite a library of the stack.\n"
    return "".join([*pins, why, *barred])


def _is_pinned(package: str) -> bool:
    """The stack, less torchvision and torchaudio, which the pin of torch settles.

    Every `nvidia-` package is added, because the image's verifier lets none of them move.
    """
    is_stack = STACK.fullmatch(package) and package not in TORCH_FAMILY[1:]
    return bool(is_stack) or package.startswith("nvidia-")


def _second_copies(installed: Iterable[str]) -> Iterator[str]:
    """No pin stops these, having other names: nvidia-cudnn-cu13 has the files of -cu12.

    Where the base provides NVIDIA's libraries, that is all of their wheels.
    """
    own = {found[1] for found in map(component_of, installed) if found}
    for major, row in facts().cuda_majors.items():
        if row.wheels and major not in own:
            yield from (wheel_name(component, major) for component in _LIBRARIES)
            yield from (f"jax-cuda{major}-{part}" for part in ("pjrt", "plugin"))
