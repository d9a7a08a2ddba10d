"""The real XLA of the CUDA 12.3 image on simulated machines."""

from dataclasses import replace

import pytest

from support.internals import simulated_checks
from support.native import cuda_library

pytestmark = [pytest.mark.docker, pytest.mark.real_wheels, pytest.mark.network]

OLDEST = "525.60.13"
NCCL = "/opt/python/lib/python3.12/site-packages/nvidia/nccl/lib/libnccl.so.2"
# All that XLA needs for its collectives, but ncclSend.
NCCL_CALLS = """
    GetVersion GetErrorString GetLastError GetUniqueId CommInitRankConfig CommCount CommUserRank
    CommAbort CommDestroy CommGetAsyncError GroupStart GroupEnd AllReduce AllGather
    ReduceScatter Recv
"""


@pytest.fixture(scope="module")
def checks(real_image):
    machines = [("V100", OLDEST), ("A100", OLDEST), ("H100", OLDEST), ("B200", "570.26")]
    return simulated_checks(real_image.id, [*machines, ("T4", "470.57.02")])


def having(status, checks, gpu):
    named = {name.partition(f"simulated:{gpu}:")[2]: check for name, check in checks.items()}
    return {name: check for name, check in named.items() if name and check.status == status}


@pytest.mark.parametrize(
    ("gpu", "passes", "skipped"),
    [
        ("V100", "matmul-f16", {"pallas", "pallas-triton"}),
        ("A100", "matmul-bf16", set()),
        ("H100", "matmul-fp8", set()),
    ],
)
def test_it_passes_on_the_gpus_that_it_is_for(checks, gpu, passes, skipped):
    assert having("failed", checks, gpu) == {}
    assert having("skipped", checks, gpu).keys() == skipped
    assert passes in having("passed", checks, gpu)
    assert f"2 x NVIDIA {gpu} (simulated)" in checks[f"simulated:{gpu}:start"].detail


@pytest.mark.parametrize(
    ("gpu", "named"), [("B200", "nvidia-cuda-nvcc-cu12 12.6.85"), ("T4", "use driver 525.60.13")]
)
def test_it_fails_on_a_newer_gpu_and_on_an_older_driver(checks, gpu, named):
    [failed] = having("failed", checks, gpu).values()
    assert named in failed.detail


def test_an_nccl_without_a_call_fails_only_the_collectives_that_make_it(real_image):
    calls = "".join(f"int nccl{name}() {{ return 1; }}\n" for name in NCCL_CALLS.split())
    nccl = {NCCL: cuda_library("libnccl.so.2", "2.19.3", extra=calls)}
    checks = simulated_checks(
        real_image.id, [("V100", OLDEST)], lambda job: replace(job, files={**job.files, **nccl})
    )
    failed = having("failed", checks, "V100")
    assert failed.keys() == {"all-to-all", "resharding"}
    assert all("ncclSend, which nvidia-nccl-cu12" in check.detail for check in failed.values())
    assert "all-reduce" in having("passed", checks, "V100")


def test_an_image_that_keeps_jax_on_the_cpu_fails_to_start(real_image):
    def on_the_cpu(job):
        return replace(job, environment={**job.environment, "JAX_PLATFORMS": "cpu"})

    failed = having(
        "failed", simulated_checks(real_image.id, [("V100", OLDEST)], on_the_cpu), "V100"
    )
    assert failed.keys() == {"start"}
    assert "JAX_PLATFORMS=cpu" in failed["start"].detail
