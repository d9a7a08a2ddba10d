"""Which of conda-forge's packages are, in an image, a wheel or a part of the stack."""

import re
from collections.abc import Container

from jaxbake.pins.conda.names import plain_name

# conda-forge's name -> NVIDIA's components that it holds.
CUDA_LIBRARIES = {
    **{f"cuda-{part}": (part,) for part in ("cudart", "nvrtc", "cupti", "nvtx")},
    **{f"lib{part}": (part,) for part in ("cublas", "cufft", "curand", "cusolver", "cusparse")},
    **{f"lib{part}": (part,) for part in ("nvjitlink", "cufile", "cudnn")},
    **{part: (part,) for part in ("cudnn", "nccl", "cusparselt")},
    "libnvshmem3": ("nvshmem",),
    "cudatoolkit": ("cudart", "nvrtc", "cublas", "cufft", "curand", "cusolver", "cusparse"),
}
# Each holds a second copy of a library or compiler of the stack, or is built against one.
BARRED = re.compile(
    r"cuda(-(toolkit|compiler|runtime|tools|libraries.*|compat.*|nvcc.*|nvvm.*|cudart[-_].*))?"
    rf"|({'|'.join(CUDA_LIBRARIES)}|libnvshmem)-(dev|static)|nvcc_.*|libtorch"
)
# What an entry asks for by a key of its own.
_OWN_KEYS = {
    "jax": "jax|jaxlib",
    "torch": "pytorch(-[cg]pu)?|libtorch",
    "python": "python",
    "cudnn": "(lib)?cudnn(-.*)?",
    "flavor": r"cuda-(compiler|nvcc.*)|nvcc_.*|cudatoolkit-dev|(libcu|cuda-|nccl)\w*-(dev|static)",
    "cuda": f"cuda-version|cudatoolkit|{BARRED.pattern}",
}
# Where no affix leads from conda-forge's name to the wheel's.
_WHEELS = {
    "pytables": ("tables",),
    "dask-core": ("dask",),
    "py-opencv": ("opencv-python", "opencv-python-headless", "opencv-contrib-python"),
    "pyglfw": ("glfw",),
}
_AFFIX = re.compile(r"^(python|py)-|-(python|base)$")


def name_of(spec: str) -> str:
    return re.split(r"[\s<>=!~\[*]", spec.strip(), maxsplit=1)[0].lower()


def own_key(name: str) -> str | None:
    """The key of an entry that chooses what this package holds."""
    return next((key for key, names in _OWN_KEYS.items() if re.fullmatch(names, name)), None)


def wheel_for(name: str, wheels: Container[str]) -> str | None:
    """The one of `wheels` that holds what conda-forge's Python package of this name does."""
    plain = plain_name(name)
    spellings = _WHEELS.get(plain) or (plain, _AFFIX.sub("", plain))
    return next((each for each in spellings if each in wheels), None)
