"""Stand-ins for the wheels of JAX's release page and PyTorch's own index.

Each has the published name and layout, around the nearest real build that the usual index or
conda-forge has. So it imports, computes on the CPU and loads NVIDIA's real libraries.
"""

import re
import zipfile
from pathlib import PurePosixPath

from support.native import fatbin, in_section, shared_library
from support.real_packages import conda_install, conda_solve, real_wheel

_LIBDEVICE = {"jaxlib/cuda/nvvm/libdevice/libdevice.10.bc": b"BC\xc0\xde"}
_KERNELS = in_section(fatbin("sm_52", "sm_60", "sm_70", "compute_80"))
_TORCH_NEEDS = ["filelock", "typing-extensions", "sympy", "networkx", "jinja2", "fsspec"]
_CU118 = {
    "cuda-nvrtc": "11.8.89",
    "cuda-runtime": "11.8.89",
    "cuda-cupti": "11.8.87",
    "cudnn": "8.7.0.84",
    "cublas": "11.11.3.6",
    "cufft": "10.9.0.58",
    "curand": "10.3.0.86",
    "cusolver": "11.4.1.48",
    "cusparse": "11.7.5.86",
    "nccl": "2.20.5",
    "nvtx": "11.8.86",
}


def add_jaxlib_for_python_3_8(page):
    """The CPU build of 0.4.13, with made-up kernels that look for NVIDIA's wheels."""
    files = _members(real_wheel("jaxlib==0.4.13", "3.8")) | _LIBDEVICE
    parts = ("cuda_runtime", "cuda_cupti", "cublas", "cudnn", "cufft", "cusolver", "cusparse")
    folders = ":".join(f"$ORIGIN/../../nvidia/{part}/lib" for part in parts)
    for module in ("_solver", "_sparse"):
        files[f"jaxlib/cuda/{module}.so"] = shared_library(
            module, _KERNELS, f"-Wl,-rpath,{folders}"
        )
        # Python takes a package before a library of the same name.
        files[f"jaxlib/cuda/{module}/__init__.py"] = "registrations, sparse_supported = dict, False"
    needs = ["scipy>=1.7", "numpy>=1.21", "ml-dtypes>=0.1.0"]
    tag = "cp38-cp38-manylinux2014_x86_64"
    page.add("jaxlib", "0.4.13+cuda11.cudnn86", needs, tag=tag, files=files)


def add_jaxlib_for_cuda_11_1(page, scratch):
    """The CPU build of 0.1.75, the oldest that conda-forge has, with made-up kernels."""
    prefix = conda_install(scratch, "jaxlib ==0.1.75 py39*", keep=lambda name: name == "jaxlib")
    files = _files(prefix / "lib/python3.9/site-packages", "jaxlib") | _LIBDEVICE
    files["jaxlib/version.py"] = '__version__ = "0.1.70"'
    files["jaxlib/cusolver_kernels.so"] = shared_library("cusolver_kernels.so", _KERNELS)
    needs = ["scipy", "numpy>=1.18", "absl-py", "flatbuffers>=1.12,<3.0"]
    page.add("jaxlib", "0.1.70+cuda111", needs, tag="cp39-none-manylinux2010_x86_64", files=files)


def add_cu118_torch(page, version, python, inside=()):
    """The index's 2.0.1, which is for CUDA 11.7. It holds the libraries named in `inside`."""
    files = _members(real_wheel("torch==2.0.1", python))
    for path in [path for path in files if path.endswith(".so")]:
        files[path] = _needing(files[path], b"libcupti.so.11.7", b"libcupti.so.11.8")
        for part in inside:  # off its search path
            files[path] = files[path].replace(
                f"nvidia/{part}/".encode(), f"absent/{part}/".encode()
            )
    for part in inside:
        for path, content in _members(real_wheel(f"nvidia-{part}-cu11=={_CU118[part]}")).items():
            if re.search(r"/lib/libcu.*\.so", path):
                files[f"torch/lib/{PurePosixPath(path).name}"] = content
    needs = [f"nvidia-{part}-cu11=={pin}" for part, pin in _CU118.items() if part not in inside]
    page.add("torch", f"{version}+cu118", _TORCH_NEEDS + needs, tag=_tag(python), files=files)


def add_cpu_torch(page, scratch):
    """conda-forge's 2.1.2, with the libraries that it needs beyond Python's."""
    pythons = {record.name.normalized for record in conda_solve("python 3.10.*")}
    specs = ("python 3.10.*", "pytorch ==2.1.2 cpu_generic*")
    prefix = conda_install(
        scratch, *specs, keep=lambda name: name == "python" or name not in pythons
    )
    site = prefix / "lib/python3.10/site-packages"
    files = _files(site, "torch") | _files(site, "torchgen") | _files(site, "functorch")
    for library in prefix.glob("lib/*.so*"):
        if library.exists() and not re.match(r"lib(python|stdc)", library.name):
            files[f"torch-2.1.2+cpu.data/data/lib/{library.name}"] = library.read_bytes()
    page.add("torch", "2.1.2+cpu", _TORCH_NEEDS, tag=_tag("3.10"), files=files)


def _needing(library, old, new):
    """With another soname, which is also the version of its symbols and so has a hash."""
    if old not in library:
        return library
    return library.replace(old, new).replace(_elf_hash(old), _elf_hash(new), 1)


def _elf_hash(name):
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value.to_bytes(4, "little")


def _tag(python):
    return "cp{0}-cp{0}-linux_x86_64".format(python.replace(".", ""))


def _members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if not re.search(r"\.dist-info/|/$", name)]
        return {name: archive.read(name) for name in names}


def _files(site, package):
    found = (path for path in (site / package).rglob("*") if path.suffix != ".pyc")
    return {str(path.relative_to(site)): path.read_bytes() for path in found if path.is_file()}
