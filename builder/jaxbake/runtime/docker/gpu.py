"""Finding out whether, and how, containers of this daemon can have a GPU."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import docker
from docker.errors import APIError
from docker.types import DeviceRequest

from jaxbake.errors import OutsideTrouble
from jaxbake.runtime.docker.daemon import daemon_errors, finish, scratch_container

# The runtime's own refusal of an old driver is cryptic; the checks explain it in plain words.
GPU_ENVIRONMENT = {
    "NVIDIA_VISIBLE_DEVICES": "all",
    "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
    "NVIDIA_DISABLE_REQUIRE": "true",
}
# How Docker says that it has no device driver for a request.
_NO_DEVICE_DRIVER = (
    "could not select device driver",
    "unresolvable cdi devices",
    "no known gpu vendor found",
)
_HAS_DEVICE = "test -e /dev/nvidiactl || test -e /dev/dxg"  # the second is WSL's


@dataclass(frozen=True)
class GpuAccess:
    flag: str  # for `docker run`
    options: Mapping[str, Any]  # the same for the SDK


DEVICE_REQUEST = GpuAccess(
    "--gpus all", {"device_requests": [DeviceRequest(count=-1, capabilities=[["gpu"]])]}
)
CDI = GpuAccess(
    "--device nvidia.com/gpu=all",
    {"device_requests": [DeviceRequest(driver="cdi", device_ids=["nvidia.com/gpu=all"])]},
)
NVIDIA_RUNTIME = GpuAccess("--runtime nvidia", {"runtime": "nvidia"})


def find_gpu_access(client: docker.DockerClient, image_id: str) -> GpuAccess | None:
    """The first way that works. None means no GPU; a set-up that is there but broken raises."""
    errors = []
    with daemon_errors("looking for a GPU"):
        ways = [DEVICE_REQUEST, CDI]
        if "nvidia" in (client.info().get("Runtimes") or {}):
            ways.append(NVIDIA_RUNTIME)
        for way in ways:
            error = _try(client, image_id, way)
            if error is None:
                return way
            if not any(sign in error.lower() for sign in _NO_DEVICE_DRIVER):
                errors.append(f"`docker run {way.flag}` fails: {error}")
    if errors:
        raise OutsideTrouble(
            "Docker is set up for GPUs but cannot hand one over.\n" + "\n".join(errors),
            "Check `nvidia-smi` and the NVIDIA Container Toolkit on the daemon's machine, "
            "or pass --no-gpu to run only the checks that need none.",
        )
    return None


def no_gpu_trouble() -> OutsideTrouble:
    return OutsideTrouble(
        "A GPU is required, and this Docker daemon has no device driver for one.",
        "Use a machine with an NVIDIA GPU and the NVIDIA Container Toolkit, or leave out "
        "--require-gpu (REQUIRE_GPU=1) for a candidate image.",
    )


def _try(client: docker.DockerClient, image_id: str, way: GpuAccess) -> str | None:
    command = ["/bin/sh", "-c", _HAS_DEVICE]
    try:
        with scratch_container(
            client, image_id, command, environment=GPU_ENVIRONMENT, **way.options
        ) as container:
            outcome = finish(container, seconds=120)
    except APIError as error:
        return str(error.explanation).strip()
    return None if outcome.status == 0 else outcome.stderr.strip() or "the container has no GPU"
