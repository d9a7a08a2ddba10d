"""A base image with real CUDA libraries under /usr/local/cuda, taken from NVIDIA's wheels."""

import re
import tarfile
import zipfile
from contextlib import contextmanager

from jaxbake.build import get_image
from jaxbake.build.daemon import scratch_container
from jaxbake.build.downloads import cached_path, download, missing_files
from jaxbake.progress import Progress
from support.images import remove_image
from support.small_project import default_lock
from support.world import cell

_WHEEL = re.compile(r"nvidia-(?!nvshmem|nccl).*")
_MEMBER = re.compile(r"nvidia/\w+/(lib/lib.*|bin/.*|nvvm/libdevice/.*bc)")


@contextmanager
def cuda_base(client, parent):
    """CUDA 12.3 and cuDNN 9.10 of the default cell. Nothing tells ldconfig of them."""
    wheels = [wheel for wheel in default_lock().main.wheels if _WHEEL.fullmatch(wheel.name)]
    download(missing_files(wheels), cell("12.3"), Progress())
    with scratch_container(client, parent.id, ["true"]) as container:
        container.put_archive("/", _as_tar(wheels))
        image_id = container.commit(conf={"Entrypoint": []}).id
    try:
        yield get_image(client, image_id)
    finally:
        remove_image(client, image_id)


def _as_tar(wheels):
    for wheel in wheels:
        with zipfile.ZipFile(cached_path(wheel)) as archive:
            for info in archive.infolist():
                if found := _MEMBER.fullmatch(info.filename):
                    member = tarfile.TarInfo(
                        "usr/local/cuda/" + re.sub("^lib/", "lib64/", found[1])
                    )
                    member.size, member.mode = info.file_size, 0o755
                    yield member.tobuf()
                    with archive.open(info) as file:
                        while chunk := file.read(1 << 20):
                            yield chunk
                    if padding := -member.size % tarfile.BLOCKSIZE:
                        yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)
