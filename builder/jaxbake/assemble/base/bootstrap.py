"""A minimal image of the host's own Debian or Ubuntu, for when there is no registry.

The host's apt downloads the essential packages into a scratch folder, which needs no root and
follows the host's mirror and proxy. They are unpacked into a rough image, and dpkg installs them
properly in a container of it.
"""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import tarfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import cast

import docker
from docker.errors import DockerException

from jaxbake.cache.scratch import exclusive, scratch_dir
from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.net.addresses import redact
from jaxbake.progress import Progress
from jaxbake.render.cell_files import BOOTSTRAP_IMAGE
from jaxbake.runtime.docker.daemon import daemon_errors, daemon_trouble, finish, scratch_container
from jaxbake.runtime.docker.store import Image, find_image, get_image

_RECIPE_LABEL = "jaxbake.bootstrap"
_SECOND_STAGE = Path(__file__).with_name("bootstrap.sh")
_PACKAGES = ("?essential", "apt", "ca-certificates", "mawk", "?exact-name(usr-is-merged)")
_MERGED_INTO_USR = ("bin", "sbin", "lib", "lib64")
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_APT_SETTINGS = """
Dir::State "{folder}"; Dir::State::status "{folder}/status"; Dir::State::Lists "{folder}/lists";
Dir::Cache "{folder}"; Dir::Cache::Archives "{folder}/debs";
#clear APT::Architectures;
APT::Architecture "amd64"; APT::Architectures {{ "amd64"; }};
APT::Install-Recommends "false"; APT::Sandbox::User "root";
Acquire::Languages "none"; Debug::NoLocking "true";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


def host_system() -> str | None:
    """Such as `debian12`; None where there is nothing to bootstrap from."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return None
    family = f"{release['ID']} {release.get('ID_LIKE', '')}".split()
    if not {"debian", "ubuntu"} & set(family) or not shutil.which("apt-get"):
        return None
    return release["ID"] + release.get("VERSION_ID", "")


def bootstrap_base(client: docker.DockerClient, progress: Progress) -> Image:
    """Made once, then kept in the daemon as `jaxbake-bootstrap`."""
    system = host_system()
    if system is None:
        raise BadInput(
            "`bootstrap` makes a base from the host's Debian or Ubuntu, and this host is neither.",
            "Name an image as the base instead, such as BASE=ubuntu:22.04.",
        )
    recipe = f"{system}-{hashlib.sha256(_SECOND_STAGE.read_bytes()).hexdigest()[:12]}"
    with exclusive("bootstrap"):
        image = find_image(client, BOOTSTRAP_IMAGE)
        if image and image.labels.get(_RECIPE_LABEL) == recipe:
            return image
        with progress.step(f"Making a {system} base"), scratch_dir() as folder:
            changes = [f"ENV PATH={_PATH}", 'CMD ["/bin/bash"]', f"LABEL {_RECIPE_LABEL}={recipe}"]
            image_id = import_packages(client, download_packages(folder, _PACKAGES), changes)
            with daemon_errors("naming the base"):
                client.api.tag(image_id, BOOTSTRAP_IMAGE)
        return get_image(client, image_id)


def download_packages(folder: Path, packages: Sequence[str]) -> list[Path]:
    """The packages with all that they depend on, from the host's apt sources."""
    for made in ("lists/partial", "debs/partial"):
        (folder / made).mkdir(parents=True)
    (folder / "status").touch()
    (folder / "apt.conf").write_text(_APT_SETTINGS.format(folder=folder))

    def apt(*words: str) -> subprocess.CompletedProcess[str]:
        command = ["apt-get", "--config-file", str(folder / "apt.conf"), "-qq", *words]
        environment = os.environ | {"LC_ALL": "C"}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    updated = apt("update")  # may fail on a third party's source that is not needed
    fetched = apt("install", "--download-only", *packages)
    if fetched.returncode:
        said = (updated.stderr.splitlines()[:2] + fetched.stderr.splitlines()[:3]) or ["no reason"]
        raise OutsideTrouble(
            "apt could not download the packages of the base:\n" + redact("\n".join(said)),
            "Check the network and free disk: `apt-get update` must work on this host.",
        )
    return sorted((folder / "debs").glob("*.deb"))


def import_packages(client: docker.DockerClient, debs: list[Path], changes: list[str]) -> str:
    """Install the packages into a new one-layer image. Returns its id."""
    archive = debs[0].with_name("root.tar")
    _unpack(debs, archive)
    doing = "making the base"
    with daemon_errors(doing):
        rough = _import(client, archive, [f"ENV PATH={_PATH}"])
        try:
            command = ["/bin/sh", "-c", _SECOND_STAGE.read_text()]
            with scratch_container(client, rough, command) as container:
                outcome = finish(container, seconds=900)
                if outcome.status != 0:
                    raise daemon_trouble(doing, outcome.stderr[-1500:])
                with archive.open("wb") as file:
                    file.writelines(cast("Iterable[bytes]", container.export()))
            return _import(client, archive, changes)
        finally:
            with suppress(DockerException):
                client.api.remove_image(rough, force=True)


def _import(client: docker.DockerClient, archive: Path, changes: list[str]) -> str:
    answer = client.api.import_image(src=str(archive), changes=changes)
    event = json.loads(answer.strip().splitlines()[-1])
    if "error" in event:
        raise daemon_trouble("importing the base", event["error"])
    return str(event["status"])


def _unpack(debs: list[Path], archive: Path) -> None:
    """One tar of all the packages' files, with /usr merged, and of the packages themselves."""
    seen = set(_MERGED_INTO_USR)  # Docker refuses a path that comes twice, as folders do
    with tarfile.open(archive, "w") as root:
        for deb in debs:
            command = ["dpkg-deb", "--fsys-tarfile", str(deb)]
            with (
                subprocess.Popen(command, stdout=subprocess.PIPE) as unpacker,
                tarfile.open(fileobj=unpacker.stdout, mode="r|") as contents,
            ):
                for member in contents:
                    member.name = _merged(member.name)
                    if member.name in seen:
                        continue
                    seen.add(member.name)
                    data = contents.extractfile(member) if member.isreg() else None
                    if member.islnk():
                        member.linkname = _merged(member.linkname)
                    root.addfile(member, data)
            root.add(deb, f"debs/{deb.name}")
        for name in _MERGED_INTO_USR:
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
            root.addfile(link)


def _merged(name: str) -> str:
    path = PurePosixPath(name)
    return str("usr" / path if len(path.parts) > 1 and path.parts[0] in _MERGED_INTO_USR else path)
