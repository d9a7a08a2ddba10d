import os
import signal

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell starts background jobs with SIGINT ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Two lanes for xdist. Tests of the daemon compare all that it holds, so they share one."""
    for item in items:
        uses_docker = "docker_client" in item.fixturenames or item.get_closest_marker("docker")
        item.add_marker(pytest.mark.xdist_group("docker" if uses_docker else "rest"))
    # Real images keep every core busy, so they wait until the other lane is done.
    items.sort(key=lambda item: bool(item.get_closest_marker("real_wheels")))


@pytest.fixture(scope="session", autouse=True)
def private_state(tmp_path_factory):
    """Keep reports out of the developer's own state. The download cache is shared on purpose."""
    os.environ["JAXBAKE_STATE"] = str(tmp_path_factory.mktemp("state"))
