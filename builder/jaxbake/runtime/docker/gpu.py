"""Finding out whether, and how, containers of this daemon can have a GPU."""

from collections.abc import Callable

import docker
from docker.errors import APIError
from docker.types import DeviceRequest

from jaxbake.errors import OutsideTrouble
from jaxbake.runtime.docker.daemon import daemon_errors
from jaxbake.runtime.model import GpuAccess, Job, Outcome

# How Docker says that it has no device driver for a request.
_NO_DEVICE_DRIVER = (
    "could not select device driver",
    "unresolvable cdi devices",
    "no known gpu vendor found",
)
_HAS_DEVICE = ("/bin/sh", "-c", "test -e /dev/nvidiactl || test -e /dev/dxg")  # the last is WSL's
# This is a question about the machine, so an image's wrong variables must not decide it.
_ASKS_FOR_ALL = {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": "compute,utility"}
_DOING = "looking for a GPU"

DEVICE_REQUEST = GpuAccess(
    "--gpus all", {"device_requests": [DeviceRequest(count=-1, capabilities=[["gpu"]])]}
)
CDI = GpuAccess(
    "--device nvidia.com/gpu=all",
    {"device_requests": [DeviceRequest(driver="cdi", device_ids=["nvidia.com/gpu=all"])]},
)
NVIDIA_RUNTIME = GpuAccess("--runtime nvidia", {"runtime": "nvidia"})


def find_gpu_access(client: docker.DockerClient, run: Callable[[Job], Outcome]) -> GpuAccess | None:
    """The first way that works. `run` lets the daemon's own errors through."""
    errors = []
    with daemon_errors(_DOING):
        has_runtime = "nvidia" in (client.info().get("Runtimes") or {})
        for way in [DEVICE_REQUEST, CDI, *([NVIDIA_RUNTIME] if has_runtime else [])]:
            try:
                outcome = run(Job(_DOING, _HAS_DEVICE, environment=_ASKS_FOR_ALL, gpu=way))
                if outcome.status == 0:
                    return way
                said = outcome.stderr.strip() or "the container has no GPU"
            except APIError as error:
                said = str(error.explanation).strip()
            if not any(sign in said.lower() for sign in _NO_DEVICE_DRIVER):
                errors.append(f"`docker run {way.flag}` fails: {said}")
    if errors:
        raise OutsideTrouble(
            "Docker is set up for GPUs but cannot hand one over.\n" + "\n".join(errors),
            "Check `nvidia-smi` and the NVIDIA Container Toolkit on the daemon's machine, "
            "or pass --no-gpu to run only the checks that need none.",
        )
    return None
