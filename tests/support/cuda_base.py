"""Base images with real CUDA libraries under /usr/local/cuda. Nothing tells ldconfig of them."""

import re
import tarfile
import zipfile
from itertools import chain

from support.bases import own_base
from support.internals import downloaded
from support.real_packages import conda_install, real_wheel
from support.small_project import default_lock

_LIBRARIES_AND_PTXAS = r"lib/lib.*|bin/.*|nvvm/libdevice/.*bc"
_TOOLKIT = r"(?:lib|bin|nvvm|include)/.+"
_PATH = "ENV PATH=/usr/local/cuda/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def cuda_base(client, parent, members):
    """An OwnBase, as a context manager. `members` comes from one of the functions below."""
    archive = chain(members, [bytes(2 * tarfile.BLOCKSIZE)])
    return own_base(client, parent, archive=archive, changes=[_PATH])


def of_default_cell(cell_id, files=_LIBRARIES_AND_PTXAS):
    """The libraries of its NVIDIA wheels."""
    lock = default_lock(cell_id)
    wheels = [each for each in lock.main.wheels if re.match("nvidia-(?!nvshmem|nccl)", each.name)]
    for path in downloaded(wheels):
        yield from _of_wheel(path, files)


def of_cuda_13_with_nvcc():
    """From CUDA 13 on, NVIDIA's wheels hold a whole toolkit, less the names to link by."""
    yield from of_default_cell("cuda13.2-py3.13", _TOOLKIT)
    yield from _of_wheel(real_wheel("nvidia-cuda-cccl==13.2.*"), _TOOLKIT)
    yield _link("lib", "lib64")  # where this nvcc looks
    for soname in ("libcudart.so.13", "libcublas.so.13", "libcudnn.so.9"):
        yield _link(f"lib/{soname.rpartition('.')[0]}", soname)


def of_cuda_11_3(scratch):
    """conda-forge's CUDA 11.3 and cuDNN 8.2. It has no ptxas, so that is CUDA 11.8's."""
    specs = ("cudatoolkit 11.3.*", "cudnn 8.2.1.*")
    prefix = conda_install(scratch, *specs, keep=lambda name: name.startswith("cud"))
    for path in sorted(prefix.glob("lib/lib*.so*")):
        if path.is_symlink():
            yield _link(f"lib/{path.name}", str(path.readlink()))
        else:
            with path.open("rb") as file:
                yield from _file(f"lib/{path.name}", path.stat().st_size, file)
    yield from _of_wheel(real_wheel("nvidia-cuda-nvcc-cu11==11.8.89"))


def _of_wheel(path, files=_LIBRARIES_AND_PTXAS):
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            if found := re.fullmatch(rf"nvidia/\w+/({files})", info.filename):
                with archive.open(info) as file:
                    yield from _file(found[1], info.file_size, file)


def _member(name):
    return tarfile.TarInfo("usr/local/cuda/" + re.sub("^lib/", "lib64/", name))


def _link(name, target):
    member = _member(name)
    member.type, member.linkname = tarfile.SYMTYPE, target
    return member.tobuf()


def _file(name, size, file):
    member = _member(name)
    member.size, member.mode = size, 0o755
    yield member.tobuf()
    while chunk := file.read(1 << 20):
        yield chunk
    if padding := -size % tarfile.BLOCKSIZE:
        yield bytes(padding)
