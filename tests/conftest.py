import os
import signal

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell starts background jobs with SIGINT ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def private_state(tmp_path_factory):
    """Keep reports out of the developer's own state. The download cache is shared on purpose."""
    os.environ["JAXBAKE_STATE"] = str(tmp_path_factory.mktemp("state"))
