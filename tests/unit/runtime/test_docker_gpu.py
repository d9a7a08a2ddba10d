from unittest.mock import MagicMock

import pytest
from docker.errors import APIError

from jaxbake.errors import OutsideTrouble
from jaxbake.runtime.docker.gpu import find_gpu_access

NO_DRIVER = 'could not select device driver "" with capabilities: [[gpu]]'
NO_CDI = "CDI device injection failed: unresolvable CDI devices nvidia.com/gpu=all"
BROKEN = "nvidia-container-cli: initialization error: nvml error: driver/library version mismatch"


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
    assert find_gpu_access(client, "image").flag == flag
    assert client.api.remove_container.call_count == len(errors)


def test_only_a_missing_device_driver_means_no_gpu():
    assert find_gpu_access(daemon(NO_DRIVER, NO_CDI), "image") is None
    with pytest.raises(OutsideTrouble, match="version mismatch"):
        find_gpu_access(daemon(BROKEN, NO_CDI), "image")
