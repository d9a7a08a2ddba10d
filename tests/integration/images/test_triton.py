"""The default matrix's runtime cell with the oldest torch, on real wheels."""

import pytest

from support.images import run_in
from support.made_up_stack import checks_of
from support.real_images import real_cell

pytestmark = [
    pytest.mark.docker,
    pytest.mark.network,
    pytest.mark.real_wheels,
    pytest.mark.exhaustive,
]
AS_ON_A_CLUSTER = {"user": "12345", "read_only": True, "tmpfs": {"/tmp": ""}}


@pytest.fixture(scope="module")
def image(docker_client, bootstrap):
    with real_cell(docker_client, None, "CUDA=12.1", "FLAVOR=runtime") as image:
        yield image


@pytest.mark.parametrize(
    ("variable", "status", "words"),
    [
        ("", "passed", "builds"),
        ("CC=/no/such/cc", "failed", "/no/such/cc"),
        ("TRITON_CACHE_DIR=/opt/cache", "failed", "/opt/cache"),
    ],
)
def test_triton_builds_for_any_user(docker_client, image, variable, status, words):
    script = f"! command -v gcc && {variable} jaxbake-verify --json --only triton"
    check = checks_of(run_in(docker_client, image, script, **AS_ON_A_CLUSTER))["triton"]
    assert (check["status"], words in check["detail"]) == (status, True), check
