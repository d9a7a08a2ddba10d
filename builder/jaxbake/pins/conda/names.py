"""What conda's packages are to an image. `doctor` imports this, so it loads nothing heavy."""

import re
from collections.abc import Iterable
from typing import NamedTuple

# Their version is that of the CUDA release, the surest first.
CUDA_RELEASE = ("cuda-version", "cuda-cudart", "cudatoolkit")
CUDA_BUILD = re.compile(r"cuda_?(1\d)(\.?)(\d)?")  # in a build string
# conda's name -> the component of NVIDIA's that the rules know.
CONDA_COMPONENTS = {
    "cudnn": "cudnn",
    "libcudnn": "cudnn",
    "nccl": "nccl",
    "cuda-cudart": "cudart",
    "cuda-cupti": "cupti",
    "cuda-nvcc": "nvcc",
    "cuda-nvcc-tools": "nvcc",
    "cuda-nvrtc": "nvrtc",
    **{f"lib{name}": name for name in ("cublas", "cufft", "cusolver", "cusparse", "nvjitlink")},
}
CUDA = re.compile(
    r"_*cuda(-(?!python$|bindings$|pathfinder$|core$).*)?|cudatoolkit(-dev)?|pytorch-cuda|nvcc_.*"
    r"|(lib)?(cudnn|nccl|cudss|cusparselt|nvshmem\d*)(-.*)?|nsight-compute|gds-tools"
    r"|lib(cu(blas|fft|file|rand|solver|sparse)|npp|nv(jitlink|jpeg|fatbin|vm|ptxcompiler))(-.*)?"
)
# The image's CUDA has these only with `flavor: devel`.
TOOLKIT = re.compile(r"cuda|cuda-(toolkit|compiler|libraries-dev)|cudatoolkit-dev|nvcc_.*")
# Parts of conda's own Python, and switches between its builds.
PLUMBING = re.compile(
    r"_.*|python|python_abi|cpython|python-gil|libpython|pip|cpuonly|pytorch-mutex|nomkl"
    r"|numpy-base|libtorch|ld_impl_.*|lib(gcc|stdcxx|gomp)(-ng)?|ca-certificates|tzdata"
)
# An export lists these for Python's sake. Someone who writes one down wants its programs.
OF_PYTHON = re.compile(
    r"bzip2|expat|ncurses|openssl|readline|sqlite|tk|xz|zlib"
    r"|lib(edit|expat|ffi|lzma|mpdec|nsl|sqlite|uuid|xcrypt|zlib)"
)
# An export lists these for conda's NumPy and torch. The wheels hold their own.
OF_BLAS = re.compile(
    r"mkl([-_].*)?|intel-openmp|blas(-devel)?|(lib)?magma([-_].*)?|lib(c?blas|lapacke?|openblas)"
)

# conda's name -> the wheel's, where they differ.
_RENAMED = {
    "pytorch": "torch",
    "pytorch-cpu": "torch",
    "pytorch-gpu": "torch",
    "torchtriton": "triton",
    "pytorch-geometric": "torch-geometric",
    "pyg": "torch-geometric",
}
# One resolver must see these together: JAX and torch, what JAX needs, and libraries whose
# releases work with only some of JAX's or bring torch.
_WHEELS = re.compile(
    r"jax|jaxlib|numpy|scipy|ml-dtypes|opt-einsum|setuptools|wheel"
    r"|torch|torch(vision|audio|metrics|-geometric)|triton|(pytorch-)?lightning|accelerate|timm"
    r"|flax|optax|chex|orbax-checkpoint|dm-haiku|equinox|diffrax|lineax|optimistix|distrax|rlax"
    r"|jaxopt|jaxtyping|jmp|jraph|numpyro|blackjax|ott-jax|e3nn-jax|jax-md|brax|mujoco-mjx|netket"
)
_PYTHON_BUILD = re.compile(r"(?:py|cp)3\.?(\d{1,2})(?!\d)")
_FILE = re.compile(
    r"(?:^|/)([\w.+-]{1,99})-([0-9][\w.+!]{0,60})-([\w.+]{1,99}?)\.(?:conda|tar\.bz2)"
)


class CondaSpec(NamedTuple):
    name: str
    version: str = ""  # a range as conda writes it, such as `==1.2`, `1.2.*` or `>=1,<2`
    build: str = ""
    wheel: str = ""  # the wheel that takes its place, where a lock shows that one must


def spec_of_file(address: str) -> CondaSpec | None:
    found = _FILE.search(address[-1000:])
    return CondaSpec(found[1], f"=={found[2]}", found[3]) if found else None


def python_of(builds: Iterable[str]) -> str | None:
    """The newest that these build strings name: one for the stable ABI names its oldest."""
    minors = [int(found[1]) for found in map(_PYTHON_BUILD.search, builds) if found]
    return f"3.{max(minors)}" if minors else None


def plain_name(name: str) -> str:
    """As a wheel of that name would spell it."""
    plain = re.sub(r"[-_.]+", "-", name).lower()
    return _RENAMED.get(plain, plain)


def wheel_of(spec: CondaSpec) -> str:
    """The wheel that the image has in this package's place. Empty if it has none."""
    return plain if _WHEELS.fullmatch(plain := plain_name(spec.name)) else spec.wheel
