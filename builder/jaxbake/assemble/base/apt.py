"""Installing OS packages through the host's mirror, proxy and CA, which stay out of the image.

A Dockerfile could take a mirror or a CA only as an argument, which its history would keep, or as
a file, which a layer would. So apt runs in a container, and the Dockerfile's step finds it done.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jaxbake.assemble.base.apt_settings import FOLDER, MIRROR_VARIABLE, apt_files
from jaxbake.cache.leases import scratch_dir
from jaxbake.errors import BadInput, JaxbakeError, OutsideTrouble
from jaxbake.oci.image import Image
from jaxbake.oci.tar import EPOCH
from jaxbake.runtime.errors import DiskFull, is_disk_full, runtime_trouble
from jaxbake.runtime.model import Job, Outcome, Runtime, StoredImage

_SCRIPT = Path(__file__).with_name("apt.sh")
_NO_APT, _NO_ARCHIVE = 70, 71  # its exit codes
_DOING = "installing with apt"
_NO_FAKEROOT = (
    "This runtime has one UID, so a package that adds a user or gives a file away needs fakeroot, "
    "which the base's apt sources did not give. Add fakeroot and libfakeroot to the mirror, or "
    "use --runtime docker or --runtime podman."
)
_UNKNOWN = re.compile(
    r"Unable to locate package (\S+)|Package '(\S+)' has no installation candidate"
    r"|Version '(?P<version>\S+)' for '(\S+)' was not found"
)


def install_packages(runtime: Runtime, image: Image, packages: Sequence[str]) -> StoredImage:
    job = replace(_job(runtime, "install", *packages), keeps_changes=True)
    installed = _install(runtime, image, job).image
    assert installed
    return installed


def write_package_changes(
    runtime: Runtime, image: Image, packages: Sequence[str], tar: Path
) -> None:
    _install(runtime, image, replace(_job(runtime, "install", *packages), changes=tar))


def _install(runtime: Runtime, image: Image, job: Job) -> Outcome:
    with scratch_dir() as folder:
        fakeroot = obtain_fakeroot(runtime, image, folder)
        outcome = runtime.run(image, replace(job, fakeroot=fakeroot))
    if outcome.status != 0:
        raise _failure(outcome, lacks_fakeroot=runtime.has_one_uid and not fakeroot)
    return outcome


def obtain_fakeroot(runtime: Runtime, image: Image, folder: Path) -> Path | None:
    """For `Job.fakeroot`, where it is needed: that of the image's own release, which loads there.

    None too if the sources lack it. Most packages give no file away, and install without it.
    """
    if not runtime.has_one_uid:
        return None
    job = _job(runtime, "unpack", "/fakeroot", "fakeroot", "libfakeroot")
    tar = folder / "fakeroot.tar"
    outcome = runtime.run(image, replace(job, outputs={"/fakeroot/usr": tar}))
    return tar if outcome.status == 0 else None


def unknown_packages(output: str) -> BadInput | None:
    names = [
        f"{found[4]}={found['version']}" if found["version"] else found[1] or found[2]
        for found in _UNKNOWN.finditer(output)
    ]
    cause = f"apt finds no package {', '.join(dict.fromkeys(names))} for this base."
    return BadInput(cause, "Check the names and versions under `apt:`.") if names else None


def _job(runtime: Runtime, *arguments: str) -> Job:
    given = apt_files() | {_SCRIPT.name: _SCRIPT.read_bytes(), "epoch": b"%d" % EPOCH}
    if runtime.has_one_uid:
        given["apt.conf"] += b'APT::Sandbox::User "root";\n'
    files = {f"{FOLDER}/{name}": content for name, content in given.items()}
    command = ["/bin/sh", f"{FOLDER}/{_SCRIPT.name}", *arguments]
    return Job(_DOING, command, 3600, user="0", network=True, files=files)


def _failure(outcome: Outcome, lacks_fakeroot: bool) -> JaxbakeError:
    output = outcome.output
    complaints = "\n".join(re.findall(r"(?m)^[WE]: .*", output)[:8])
    if outcome.status == _NO_APT:
        return BadInput(
            "`apt` is set, and the base has no apt-get.",
            "Use a Debian or Ubuntu base, or install the packages in a base of your own.",
        )
    if is_disk_full(output) or "enough free space" in output:
        return DiskFull(_DOING)
    if outcome.status != _NO_ARCHIVE and (unknown := unknown_packages(output)):
        return unknown
    if outcome.status == _NO_ARCHIVE or "E: Failed to fetch" in output:
        return OutsideTrouble(
            f"apt cannot reach the base's distribution:\n{complaints}",
            f"Name a mirror in {MIRROR_VARIABLE}, a proxy in http_proxy, or a CA in SSL_CERT_FILE.",
        )
    said = "\n".join(output.splitlines()[-15:])
    if "Unable to correct problems" in output:
        return BadInput(f"The packages under `apt:` conflict:\n{said}", "Change their versions.")
    return runtime_trouble(_DOING, said, _NO_FAKEROOT if lacks_fakeroot else "")
