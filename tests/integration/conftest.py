import os
import uuid
from contextlib import ExitStack
from functools import cache

import docker
import pytest
from docker.errors import DockerException

from jaxbake.errors import JaxbakeError
from jaxbake.render.cell_files import BOOTSTRAP_IMAGE
from support.bases import CUDA_COMPAT, own_base
from support.engines import ENGINES
from support.images import get_image, pausing_large_removals
from support.internals import make_bootstrap
from support.needs import unavailable
from support.real_images import real_cell
from support.referrers_registry import referrers_registry as running_referrers_registry
from support.registry import fetch_registry, free_port, running_registry
from support.slurm import slurm_cluster


@pytest.fixture(scope="session")
def docker_client():
    try:
        return docker.from_env(timeout=3600)
    except DockerException as error:
        unavailable(error)


@pytest.fixture(scope="session")
def bootstrap(docker_client):
    try:
        return get_image(docker_client, make_bootstrap())
    except JaxbakeError as error:
        unavailable(error)


@pytest.fixture
def base(docker_client, bootstrap):
    with own_base(docker_client, bootstrap) as base:
        yield base


@pytest.fixture
def prompt_daemon():
    """For a test of what a stopped command tidies up, for which it has only seconds."""
    with pausing_large_removals():
        yield


@pytest.fixture
def nvidia_like_base(docker_client, bootstrap):
    """What nvidia/cuda:12.3.2-base adds to its OS, with another library posing as its cudart."""
    script = f"""
        libraries=/usr/local/cuda-12.3/targets/x86_64-linux/lib
        mkdir -p $libraries
        {CUDA_COMPAT}
        ln -s $libraries /usr/local/cuda/lib64
        sed 's/libapt-private.so.0.0/libcudart.so.12\\x00\\x00\\x00\\x00\\x00\\x00/' \
            /usr/lib/x86_64-linux-gnu/libapt-private.so.0.0 >$libraries/libcudart.so.12
        echo $libraries >/etc/ld.so.conf.d/000_cuda.conf && ldconfig
        ldconfig -p | grep libcudart.so.12
        echo 'deb http://127.0.0.1:{free_port()}/cuda /' >/etc/apt/sources.list.d/cuda.list
    """
    changes = [
        "ENV CUDA_VERSION=12.3.2 LD_LIBRARY_PATH=/usr/local/cuda/lib64",
        'ENV NVIDIA_REQUIRE_CUDA="cuda>=12.3 brand=tesla,driver>=535,driver<536"',
        "ENV PATH=/usr/local/nvidia/bin:/usr/local/cuda/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        'ENTRYPOINT ["/opt/nvidia/nvidia_entrypoint.sh"]',
    ]
    with own_base(docker_client, bootstrap, script, changes) as base:
        yield base


@pytest.fixture(scope="session")
def registry_program():
    return fetch_registry()


@pytest.fixture
def registry(registry_program):
    with running_registry(registry_program) as running:
        yield running


@pytest.fixture(scope="session")
def shared_registry(registry_program):
    with running_registry(registry_program) as running:
        yield running


@pytest.fixture
def name():
    """Of a repository that no other test uses."""
    return f"team/jax{uuid.uuid4().hex[:8]}"


@pytest.fixture
def own_registry_settings(monkeypatch, tmp_path):
    """None of the developer's logins, nor their record of what was pushed."""
    monkeypatch.setattr("jaxbake.oci.registry.seen.cache_dir", lambda: tmp_path / "cache")
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    monkeypatch.delenv("REGISTRY_AUTH_FILE", raising=False)


@pytest.fixture
def private_registry(registry_program):
    with running_registry(registry_program, with_login=True) as running:
        yield running


@pytest.fixture(scope="session")
def real_image(docker_client, bootstrap):
    """The first default cell, built as the README says. JAXBAKE_TEST_IMAGE names one to reuse."""
    reused = os.environ.get("JAXBAKE_TEST_IMAGE")
    with real_cell(docker_client, reused, "CUDA=12.3") as image:
        yield image


@pytest.fixture(scope="session")
def engines(docker_client, bootstrap):
    """A name in ENGINES -> that engine, started at first use, with the machine's bootstrap base."""
    with ExitStack() as running:

        @cache
        def start(name):
            engine = running.enter_context(ENGINES[name]())
            engine.copy_image(docker_client, BOOTSTRAP_IMAGE)
            return engine

        yield start


@pytest.fixture(params=ENGINES)
def other_engine(request, engines):
    """Each of ENGINES in turn. Parametrize it with `indirect=True` to name some."""
    return engines(request.param)


@pytest.fixture
def referrers_registry():
    with running_referrers_registry() as running:
        yield running


@pytest.fixture(scope="session")
def slurm():
    """Two nodes with Apptainer, for tests that are marked `exhaustive`."""
    with slurm_cluster() as cluster:
        yield cluster
