import hashlib

import pytest

from jaxbake.lock.inputs import inputs_checksum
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_change_in_an_included_file_stales_the_lock(tmp_path, encoding):
    (tmp_path / "pins.txt").write_text('-r "base.txt"\t# shared\n', encoding)
    checksums = set()
    for text in (b"jax==0.6.2\n", b"jax==0.6.2\r\n", b"jax==0.7.0\n"):
        (tmp_path / "base.txt").write_bytes(text)
        checksums.add(inputs_checksum(cell("12.9", tmp_path, project="pins.txt")))
    assert len(checksums) == 2
