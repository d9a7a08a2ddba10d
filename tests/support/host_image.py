"""An image of a few of the host's own programs. Making it takes no runtime, and no network."""

import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from jaxbake.oci.image import Image, Layer
from jaxbake.oci.tar import TarEntry, file_entries, file_entry, link_entry, stream_tar
from jaxbake.platforms import AMD64

_PROGRAMS = """
bash cat chmod chown comm cp cut dirname env false find grep id ln ls mkdir mount mv printenv rm
sh sleep sort stat tar touch true xargs
"""
_TEXTS = {
    "etc/os-release": b"ID=debian\n",
    "etc/passwd": b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
    "etc/group": b"root:x:0:\nstaff:x:50:\nnogroup:x:65534:\n",
}


def host_image(folder):
    """Laid out as Debian is, with /bin and /lib as links into /usr."""
    programs = {f"usr/bin/{name}": Path(shutil.which(name)) for name in _PROGRAMS.split()}
    listed = subprocess.check_output(["ldd", *programs.values()], text=True)
    libraries = {
        f"usr{path.removeprefix('/usr')}": Path(path) for path in re.findall(r"(/\S+) \(0x", listed)
    }
    entries = [
        *(TarEntry(name, 0o755, kind=tarfile.DIRTYPE) for name in ("etc", "root", "usr", "var")),
        TarEntry("tmp", 0o1777, kind=tarfile.DIRTYPE),
        *(link_entry(name, f"usr/{name}") for name in ("bin", "lib", "lib64")),
        *(file_entry(name, file, 0o755) for name, file in (programs | libraries).items()),
        *file_entries(_TEXTS),
    ]
    config = {"Env": ["PATH=/usr/sbin:/usr/bin:/sbin:/bin"], "Cmd": ["/bin/bash"]}
    return Image(AMD64.oci, config, (layer_of(folder / "host.tar", entries),))


def layer_of(tar, entries):
    tar.write_bytes(b"".join(stream_tar(entries)))
    return Layer.of_tar(tar, tar.stem)
