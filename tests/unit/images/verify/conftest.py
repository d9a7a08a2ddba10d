import pytest

from support.made_up_stack import sound_stack


@pytest.fixture
def stack(tmp_path):
    return sound_stack(tmp_path / "stack")
