import json

import pytest

from support.images import run_in

pytestmark = [pytest.mark.docker, pytest.mark.network, pytest.mark.real_wheels]

# What the kernel shows of a ConnectX-6. libibverbs lists it only if the mlx5 provider claims it.
MADE_UP_ADAPTER = """
    export SYSFS_PATH=/tmp/sys
    verbs=$SYSFS_PATH/class/infiniband_verbs adapter=$SYSFS_PATH/class/infiniband/mlx5_0
    mkdir -p $verbs/uverbs0/device $adapter/device /dev/infiniband
    touch /dev/infiniband/uverbs0
    echo 6 >$verbs/abi_version; echo '1: CA' >$adapter/node_type
    cd $verbs/uverbs0; echo mlx5_0 >ibdev; echo 1 >abi_version; echo 231:192 >dev
    echo pci:v000015B3d0000101Bsv000015B3sd00000007bc02sc07i00 \
        | tee device/modalias >$adapter/device/modalias
"""
LIBRARIES = "/opt/python/lib"


def rdma_check(client, image, script="true"):
    run = run_in(client, image, f"{script} && jaxbake-verify --json --only rdma")
    return next(check for check in json.loads(run.stdout)["checks"] if check["name"] == "rdma")


def test_the_mlx5_provider_claims_an_adapter(docker_client, real_image):
    script = f"{MADE_UP_ADAPTER} ibv_devices; echo ===; rm {LIBRARIES}/libmlx5*; ibv_devices"
    listed, without_provider = run_in(docker_client, real_image, script).stdout.split("===")
    assert "mlx5_0" in listed
    assert "mlx5_0" not in without_provider


def test_nccl_finds_the_locked_libraries(docker_client, real_image):
    check = rdma_check(docker_client, real_image)
    assert check["status"] == "passed"
    assert f"{LIBRARIES}/libibverbs.so.1" in check["detail"]
    assert "mlx5" in check["detail"]


@pytest.mark.parametrize(
    ("removed", "culprit"),
    [
        (f"{LIBRARIES}/libibverbs.so*", "finds no libibverbs.so.1"),
        (f"{LIBRARIES}/libnl-route-3.so*", "libnl-route-3.so"),
        (f"{LIBRARIES}/libibverbs/libefa-*", "libefa-rdmav"),
        ("/opt/python/etc/libibverbs.d/mlx5.driver", "not set up to load mlx5"),
    ],
)
def test_a_missing_part_is_named(docker_client, real_image, removed, culprit):
    check = rdma_check(docker_client, real_image, f"rm {removed}")
    assert check["status"] == "failed"
    assert culprit in check["detail"]
