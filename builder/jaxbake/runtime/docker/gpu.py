"""Finding out whether, and how, containers of this daemon can have a GPU."""

from collections.abc import Callable

import docker
from docker.errors import APIError
from docker.types import DeviceRequest

from jaxbake.errors import OutsideTrouble
from jaxbake.runtime.docker.daemon import daemon_errors
from jaxbake.runtime.model import GpuAccess, Job, Outcome

# How an engine says that it has no device driver for a request, or WSL that it has no GPU.
_NO_GPU = (
    "could not select device driver",
    "unresolvable cdi devices",
    "no known gpu vendor found",
    "wsl environment detected but no adapters were found",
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
_ABSENT = GpuAccess(
    "", {"device_requests": [DeviceRequest(driver="cdi", device_ids=["jaxbake.invalid/no=ne"])]}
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
                if outcome.status == 1 and _is_ignored(client, way, run):
                    continue
                said = outcome.stderr.strip() or "the container has no GPU"
            except APIError as error:
                said = str(error.explanation).strip()
            if not any(sign in said.lower() for sign in _NO_GPU):
                errors.append(f"`docker run {way.flag}` fails: {said}")
    if errors:
        raise OutsideTrouble(
            "Docker is set up for GPUs but cannot hand one over.\n" + "\n".join(errors),
            "Check `nvidia-smi` and the NVIDIA Container Toolkit on the daemon's machine, "
            "or pass --no-gpu to run only the checks that need none.",
        )
    return None


def _is_ignored(client: docker.DockerClient, way: GpuAccess, run: Callable[[Job], Outcome]) -> bool:
    """Podman's socket drops the requests that it does not know: all but CDI, and once that too."""
    if not any("Podman" in part["Name"] for part in client.version().get("Components") or ()):
        return False
    try:
        if way == CDI:
            run(Job(_DOING, _HAS_DEVICE, gpu=_ABSENT))
    except APIError:
        return False
    return True
