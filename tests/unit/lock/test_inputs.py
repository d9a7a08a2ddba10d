import hashlib

import pytest

from jaxbake.lock.inputs import has_inputs, inputs_checksum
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


def test_the_checksum_is_the_same_however_the_project_was_saved(tmp_path):
    checksums = set()
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        for line_end in ("\n", "\r\n", "\r"):
            (tmp_path / "pins.txt").write_text("# café\njax==0.6.2\n", encoding, newline=line_end)
            checksums.add(inputs_checksum(cell("12.9", tmp_path, project="pins.txt")))
    assert len(checksums) == 1


def test_a_released_lock_of_a_project_with_a_byte_order_mark_stays_fresh(tmp_path):
    project = hashlib.sha256("\n\ufeffjax==0.6.2".encode()).hexdigest()
    released = hashlib.sha256(f'{{"cuda": "12.9", "project": "{project}"}}'.encode()).hexdigest()
    asked = cell("12.9", tmp_path, project="pins.txt")
    (tmp_path / "pins.txt").write_text("jax==0.6.2\n", "utf-8-sig")
    assert has_inputs(asked, released)
    (tmp_path / "pins.txt").write_text("jax==0.7.0\n", "utf-8-sig")
    assert not has_inputs(asked, released)
