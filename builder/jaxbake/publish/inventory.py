"""What is installed in an image. The image is asked, since a base or a child adds to the lock."""

from pathlib import Path

import docker
from pydantic import BaseModel, ValidationError

from jaxbake.errors import CheckFailed, first_fault
from jaxbake.lock.model import Lock
from jaxbake.runtime.docker.daemon import daemon_errors, finish, scratch_container
from jaxbake.runtime.docker.store import Image

_SCRIPT = Path(__file__).with_name("list_packages.py")


class InstalledWheel(BaseModel, frozen=True):
    name: str
    version: str
    licence: str


class SystemPackage(BaseModel, frozen=True):
    name: str
    version: str
    architecture: str = ""


class System(BaseModel, frozen=True):
    name: str
    version: str
    format: str = "generic"  # or "deb", "rpm"
    packages: tuple[SystemPackage, ...] = ()


class Inventory(BaseModel, frozen=True):
    lock: Lock
    wheels: tuple[InstalledWheel, ...]
    system: System


def take_inventory(client: docker.DockerClient, image: Image) -> Inventory:
    command = ["/opt/python/bin/python", "-I", "-S", "-c", _SCRIPT.read_text()]
    no_gpu = {"NVIDIA_VISIBLE_DEVICES": "void"}  # the default runtime may be NVIDIA's
    with (
        daemon_errors("listing the image's packages"),
        scratch_container(client, image.id, command, environment=no_gpu) as container,
    ):
        outcome = finish(container, seconds=300)
    try:
        return Inventory.model_validate_json(outcome.stdout)
    except ValidationError as error:
        said = outcome.stderr.strip().rpartition("\n")[2] or first_fault(error)
        raise CheckFailed(
            f"The image's packages could not be listed for its SBOM: {said}",
            "Leave /opt/jaxbake and /opt/python as they were built, or upgrade jaxbake.",
        ) from None
