"""Made-up layers, and the real programs that read a SIF or a squashfs."""

import io
import os
import subprocess
import tarfile
from uuid import uuid4

from jaxbake.oci.export import Compression, Output
from jaxbake.oci.image import Layer
from jaxbake.progress import Progress
from jaxbake.squashfs.writing import write_squashed
from support.programs import conda_programs

ODD_VALUES = {
    "SPACED": "  two  words ",
    "QUOTED": '"it\'s"',
    "SHELLY": "$(echo no) `echo no` ${HOME} $HOME \\n * #",
    "LINES": "one\ntwo=2\n",
    "EMPTY": "",
    "EQUALS": "a=b,c=d",
    "FOREIGN": "größe ✓",
    "ENROOT_OWN": "kept",
}


def layer(folder, members):
    """Path -> content, or the attributes of its tar header with an optional `content`."""
    with tarfile.open(path := folder / f"{uuid4().hex}.tar", "w") as tar:
        for name, given in members.items():
            attributes = {"content": given} if isinstance(given, bytes) else dict(given)
            header, content = tarfile.TarInfo(name), attributes.pop("content", b"")
            for attribute, value in ({"size": len(content)} | attributes).items():
                setattr(header, attribute, value)
            tar.addfile(header, io.BytesIO(content))
    return Layer.of_tar(path, "made up")


def squash(image, path, compression="zstd", progress=None):
    kind = "sif" if path.suffix == ".sif" else "squashfs"
    write_squashed(image, Output(kind, path, Compression(compression)), progress or Progress())
    return path


def unsquashfs(*arguments):
    command = [conda_programs("apptainer") / "unsquashfs", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def apptainer(folder, *arguments, status=0, **variables):
    """A container is unpacked for each run, which needs no FUSE."""
    programs = conda_programs("apptainer")
    own = dict.fromkeys(("APPTAINER_TMPDIR", "APPTAINER_CONFIGDIR", "APPTAINER_CACHEDIR"), folder)
    own |= {"APPTAINER_USERNS": "1", "APPTAINER_UNSQUASH": "1"}
    # As the machine's root it asks for every capability, which root in a container lacks.
    unprivileged = ["unshare", "--map-root-user"] * (os.geteuid() == 0)
    ended = subprocess.run(
        [*unprivileged, programs / "apptainer", "--silent", *arguments],
        cwd=folder,
        env=os.environ | own | {"PATH": f"{programs}:{os.environ['PATH']}"} | variables,
        capture_output=True,
        text=True,
    )
    assert ended.returncode == status, ended
    return ended
