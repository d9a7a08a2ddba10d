import hashlib
import json

import pytest

from jaxbake.errors import BadInput
from jaxbake.lock.inputs import inputs_checksum
from jaxbake.lock.store import dump_lock, read_lock
from jaxbake.pins.requirements import package_lines
from support.world import cell


def with_file(folder, content):
    folder.mkdir(exist_ok=True)
    (folder / "requirements.txt").write_bytes(content)
    return cell("12.8", folder, packages=["requirements.txt"])


def test_the_checksum_covers_only_what_is_not_default():
    expected = hashlib.sha256(b'{"cuda": "12.8", "jax": "0.6.2"}').hexdigest()
    assert inputs_checksum(cell("12.8", jax="0.6.2", cudnn="auto", libraries="wheels")) == expected


def test_the_checksum_follows_requirements_and_not_their_folder_or_layout(tmp_path):
    plain = inputs_checksum(with_file(tmp_path / "a", b"flax>=0.10\noptax\n"))
    styled = "# mine\r\noptax  # why\r\nflax >= 0.10 \\\r\n  --hash=sha256:00\r\n".encode("utf-16")
    assert inputs_checksum(with_file(tmp_path / "b", styled)) == plain
    assert inputs_checksum(with_file(tmp_path / "a", b"flax>=0.11\noptax\n")) != plain


def test_files_may_include_requirements_and_constraints(tmp_path):
    (tmp_path / "more.txt").write_text("optax")
    (tmp_path / "caps.txt").write_text("numpy<2")
    wanted = package_lines(with_file(tmp_path, b"-r more.txt\n--constraint=caps.txt"))
    assert [(each.text, each.only_constrains) for each in wanted] == [
        ("optax", False),
        ("numpy<2", True),
    ]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b"--index-url https://me:secret@example.org", "--index-url is not supported"),
        (b"x @ https://me:secret@example.org/x.whl", "names an address"),
        (b"flax is nice", "line 2: 'flax is nice' is not a requirement"),
        (b"-r requirements.txt", "includes itself"),
        (b"-r absent.txt", "cannot read"),
        (b"-ihttps://me:secret@example.org", "-i is not supported"),
        (b"-r https://me:secret@example.org/r.txt", "not the path of a file"),
        (b"-r a\0b", "not the path of a file"),
        (b"-e .[dev]", "installs a folder"),
        (b"acme-1.0-py3-none-any.whl", "names an address"),
        (b"flax===new", "is not a requirement"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, complaint):
    with pytest.raises(BadInput, match=complaint) as raised:
        package_lines(with_file(tmp_path, b"optax\n" + line))
    assert "secret" not in str(raised.value)


def test_a_lock_survives_the_disk(plan, tmp_path):
    lock = plan("12.8", gpus=["H100"]).lock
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
