"""What a test does when this machine lacks something that it needs."""

import os

import pytest


def unavailable(reason):
    """Skip the test. In CI, where a skip would go unseen, fail it."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(reason))
