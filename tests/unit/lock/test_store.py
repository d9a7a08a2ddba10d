import json

import pytest

from jaxbake.errors import BadInput
from jaxbake.lock.store import dump_lock, read_lock
from support.small_project import default_lock


def test_a_lock_survives_the_disk(tmp_path):
    lock = default_lock()
    (tmp_path / "lock.json").write_bytes(dump_lock(lock))
    assert read_lock(tmp_path / "lock.json") == lock


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("<<<<<<< ours", "damaged"),
        ("[]", "damaged"),
        (json.dumps({"version": 1}), "damaged at id"),
        (json.dumps({"version": 2}), "Upgrade jaxbake"),
    ],
)
def test_a_damaged_or_newer_lock_is_bad_input(tmp_path, content, complaint):
    (tmp_path / "lock.json").write_text(content)
    with pytest.raises(BadInput, match=complaint):
        read_lock(tmp_path / "lock.json")


@pytest.mark.parametrize(
    "change",
    [
        {"envelope": {"compute_capabilities": ["8.0"], "driver": "535\nRUN id"}},
        {"envelope": {"compute_capabilities": ["sm_80"], "driver": "535"}},
        {"envelope": {"compute_capabilities": ["8.0"], "driver": "535", "more": ""}},
        {"envelope": {"driver": "535"}},
        {"architecture": "vax"},
    ],
)
def test_the_envelope_and_the_architecture_are_validated(tmp_path, change):
    (tmp_path / "lock.json").write_text(json.dumps(json.loads(dump_lock(default_lock())) | change))
    with pytest.raises(BadInput, match=f"damaged at {next(iter(change))}"):
        read_lock(tmp_path / "lock.json")
