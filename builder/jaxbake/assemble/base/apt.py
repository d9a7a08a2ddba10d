"""Installing OS packages by the host's ways to a mirror, none of which stays in the image.

A Dockerfile could take a mirror or a CA only as an argument, which its history would keep, or as
a file, which a layer would. So apt runs in a container, and the Dockerfile's step finds it done.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import docker
from docker.errors import APIError

from jaxbake.assemble.base.apt_settings import FOLDER, MIRROR_VARIABLE, apt_files
from jaxbake.errors import BadInput, JaxbakeError, OutsideTrouble
from jaxbake.lock.model import Lock
from jaxbake.net.addresses import redact
from jaxbake.oci.tar import stream_context
from jaxbake.progress import Progress
from jaxbake.runtime.docker.daemon import (
    Outcome,
    daemon_errors,
    daemon_trouble,
    finish,
    scratch_container,
)

_SCRIPT = Path(__file__).with_name("apt.sh")
_NO_APT, _NO_ARCHIVE = 70, 71  # its exit codes
_SECONDS = 3600
_DOING = "installing with apt"
_COMES_FIRST = re.compile(r"AS system\nUSER root\n(#.*\n)*RUN apt-get install [^\n]*--no-download")
_UNKNOWN = re.compile(
    r"Unable to locate package (\S+)|Package '(\S+)' has no installation candidate"
    r"|Version '(?P<version>\S+)' for '(\S+)' was not found"
)


@contextmanager
def base_for_dockerfile(
    client: docker.DockerClient, lock: Lock, dockerfile: bytes, base_id: str, progress: Progress
) -> Iterator[str]:
    """The base with the lock's `apt`, unless an edited template has steps before that one."""
    if not lock.apt or not _COMES_FIRST.search(dockerfile.decode()):
        yield base_id
        return
    with progress.step(f"Installing {', '.join(lock.apt)}"):
        image_id = install_packages(client, base_id, lock.apt)
    try:
        yield image_id
    finally:
        with suppress(APIError):  # what was built on it may still need it
            client.api.remove_image(image_id, noprune=True)


def install_packages(client: docker.DockerClient, image_id: str, packages: Sequence[str]) -> str:
    """Returns the id of a new image, which is the caller's to remove."""
    files = apt_files() | {_SCRIPT.name: _SCRIPT.read_bytes()}
    command = ["/bin/sh", f"{FOLDER}/{_SCRIPT.name}", *packages]
    options = {"user": "0", "network_mode": "host"}  # to reach what the host reaches
    with (
        daemon_errors(_DOING),
        scratch_container(client, image_id, command, **options) as container,
    ):
        named = {f"{FOLDER[1:]}/{name}": content for name, content in files.items()}
        container.put_archive("/", stream_context(named, lambda _: None))
        outcome = finish(container, _SECONDS)
        if outcome.status != 0:
            raise _failure(outcome)
        return str(container.commit(changes=["ENTRYPOINT []"]).id)


def unknown_packages(output: str) -> BadInput | None:
    names = [
        f"{found[4]}={found['version']}" if found["version"] else found[1] or found[2]
        for found in _UNKNOWN.finditer(output)
    ]
    cause = f"apt finds no package {', '.join(dict.fromkeys(names))} for this base."
    return BadInput(cause, "Check the names and versions under `apt:`.") if names else None


def _failure(outcome: Outcome) -> JaxbakeError:
    output = redact(outcome.stdout + outcome.stderr)
    complaints = "\n".join(re.findall(r"(?m)^[WE]: .*", output)[:8])
    if outcome.status == _NO_APT:
        return BadInput(
            "`apt` is set, and the base has no apt-get.",
            "Use a Debian or Ubuntu base, or install the packages in a base of your own.",
        )
    if "no space left on device" in output.lower() or "enough free space" in output:
        return daemon_trouble(_DOING, "no space left on device")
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
    return daemon_trouble(_DOING, said)
