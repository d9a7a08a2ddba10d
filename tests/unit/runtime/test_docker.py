from unittest.mock import MagicMock

import pytest
from docker.errors import APIError

from jaxbake.errors import OutsideTrouble
from jaxbake.progress import Progress
from jaxbake.runtime.docker.containers import DockerRuntime
from jaxbake.runtime.docker.store import registry_trouble
from jaxbake.runtime.errors import RegistryUnreachable
from jaxbake.runtime.model import StoredImage

NO_DRIVER = 'could not select device driver "" with capabilities: [[gpu]]'
NO_CDI = "CDI device injection failed: unresolvable CDI devices nvidia.com/gpu=all"
NO_LIBRARY = "error running hook #0: libnvidia-ml.so.1: no such file or directory"
NO_ADAPTER = (  # Docker Desktop, in NVIDIA/nvidia-docker#1786
    "nvidia-container-cli: initialization error: "
    "WSL environment detected but no adapters were found: unknown"
)
BROKEN = "nvidia-container-cli: initialization error: nvml error: driver/library version mismatch"


def find_gpu(client):
    return DockerRuntime(client, Progress()).find_gpu(StoredImage("linux/amd64", id="image"))


def daemon(*start_errors):
    """Answers each start in turn with an error, or None for success. A third means a runtime."""
    client = MagicMock()
    client.info.return_value = {"Runtimes": {"nvidia": {}} if len(start_errors) == 3 else {}}
    container = client.containers.create.return_value
    container.start.side_effect = [said and APIError("", explanation=said) for said in start_errors]
    container.wait.return_value = {"StatusCode": 0}
    container.logs.return_value = b""
    return client


@pytest.mark.parametrize(
    ("errors", "flag"),
    [
        ([None], "--gpus all"),
        ([NO_DRIVER, None], "--device nvidia.com/gpu=all"),
        ([BROKEN, NO_CDI, None], "--runtime nvidia"),
    ],
)
def test_the_ways_are_tried_in_order(errors, flag):
    client = daemon(*errors)
    assert find_gpu(client).flag == flag
    assert client.api.remove_container.call_count == len(errors)


def test_only_a_missing_device_driver_means_no_gpu():
    assert find_gpu(daemon(NO_DRIVER, NO_CDI)) is None
    assert find_gpu(daemon(NO_ADAPTER, NO_CDI, NO_ADAPTER)) is None
    for said in (BROKEN, NO_LIBRARY):
        with pytest.raises(OutsideTrouble, match=said):
            find_gpu(daemon(said, NO_CDI))


@pytest.mark.parametrize(
    ("said", "unreachable"),
    [
        ('Get "https://r.test/v2/": dial tcp: lookup r.test: no such host', True),
        ("net/http: request canceled while waiting for connection", True),
        ("net/http: TLS handshake timeout", True),
        ("toomanyrequests: You have reached your pull rate limit", False),
        ("manifest for r.test/cuda:1 not found: manifest unknown", False),
        ("unauthorized: authentication required", False),
        ("x509: certificate signed by unknown authority", False),
    ],
)
def test_only_a_registry_that_never_answered_allows_a_fallback(said, unreachable):
    assert isinstance(registry_trouble("pulling", said), RegistryUnreachable) == unreachable
