"""The packages of the stack, and NVIDIA's components by their short names."""

import re

from jaxbake.compat.versions import numbers

# Short name -> (the middle of the wheel's name, the name in prose).
_COMPONENTS = {
    "cudart": ("cuda-runtime", "the CUDA runtime"),
    "nvcc": ("cuda-nvcc", "ptxas"),
    "nvrtc": ("cuda-nvrtc", "NVRTC"),
    "nvjitlink": ("nvjitlink", "nvJitLink"),
    "cupti": ("cuda-cupti", "CUPTI"),
    "cublas": ("cublas", "cuBLAS"),
    "cufft": ("cufft", "cuFFT"),
    "cusolver": ("cusolver", "cuSOLVER"),
    "cusparse": ("cusparse", "cuSPARSE"),
    "curand": ("curand", "cuRAND"),
    "nvtx": ("nvtx", "NVTX"),
    "cufile": ("cufile", "cuFile"),
    "cccl": ("cuda-cccl", "CCCL"),
    "nvvm": ("nvvm", "NVVM"),
    "crt": ("cuda-crt", "the CUDA C runtime"),
    "cudnn": ("cudnn", "cuDNN"),
    "nccl": ("nccl", "NCCL"),
    "nvshmem": ("nvshmem", "NVSHMEM"),
    "cusparselt": ("cusparselt", "cuSPARSELt"),
}
_BY_STEM = {f"nvidia-{stem}": component for component, (stem, _) in _COMPONENTS.items()}
_FIRST_WITHOUT_SUFFIX = 13

COMPONENTS = tuple(_COMPONENTS)
# Released apart from CUDA. Their wheels keep the suffix, and one folder, on every major.
STANDALONE = ("cudnn", "nccl", "nvshmem", "cusparselt")
TORCH_FAMILY = ("torch", "torchvision", "torchaudio")
# The stack: JAX, torch and the binaries that they load. nvidia-ml-py is pure Python.
STACK = re.compile(
    r"jax|jaxlib|jax-cuda.*|nvidia-(?!ml-py).*|cuda-.*|torch(vision|audio)?|triton|numpy|scipy"
    r"|ml-dtypes"
)


def wheel_name(component: str, cuda_major: int) -> str:
    """The package with `component`: nvidia-cublas-cu12 on CUDA 12, but nvidia-cublas on 13."""
    name = f"nvidia-{_COMPONENTS[component][0]}"
    suffixed = component in STANDALONE or cuda_major < _FIRST_WITHOUT_SUFFIX
    return f"{name}-cu{cuda_major}" if suffixed else name


def component_of(package: str) -> tuple[str, int] | None:
    """The component and CUDA major of a normalized package name; None for any other package."""
    stem, _, suffix = package.rpartition("-cu")
    if stem in _BY_STEM and len(suffix) == 2 and numbers(suffix):
        component, major = _BY_STEM[stem], numbers(suffix)[0]
    elif package in _BY_STEM:
        component, major = _BY_STEM[package], _FIRST_WITHOUT_SUFFIX
    else:
        return None
    return (component, major) if wheel_name(component, major) == package else None


def prose_name(subject: str) -> str:
    """How messages name a component, or any other package."""
    return _COMPONENTS[subject][1] if subject in _COMPONENTS else subject
