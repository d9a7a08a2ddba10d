import io
import json
import tarfile

import pytest

from jaxbake.oci.image import Image, Layer
from jaxbake.oci.tar import DamagedEntry, TarEntry, file_entries, link_entry, stream_tar
from jaxbake.progress import Progress


def never(_):
    raise AssertionError("a blob was fetched")


def image(*diff_ids, **config):
    return Image("linux/amd64", config, tuple(Layer(each, never) for each in diff_ids))


def test_a_fingerprint_follows_layers_and_runtime_settings_only():
    original = image("a", Env=["A=1"]).fingerprint
    assert image("a", Env=["A=1"], Hostname="x", User="").fingerprint == original
    assert image("a", "b", Env=["A=1"]).fingerprint != original
    assert image("a", Env=["A=2"]).fingerprint != original
    assert image("a", Env=["A=1"], Labels={"a": "b"}).fingerprint != original


def test_appending_gives_another_image_and_fetches_nothing():
    parent = Image("linux/arm64", {"Cmd": ["sh"]}, (Layer("a", never),), fetch_config=never)
    child = parent.append([Layer("b", never, "more")])
    document = json.loads(child.config_file(Progress()))
    assert (parent.diff_ids, document["rootfs"]["diff_ids"]) == (["a"], ["a", "b"])
    assert (document["architecture"], document["config"]) == ("arm64", {"Cmd": ["sh"]})
    assert document["history"][1]["created_by"] == "jaxbake: more"


def test_a_streamed_tar_holds_its_entries_and_no_empty_chunk(tmp_path):
    (tmp_path / "file").write_bytes(b"x" * 512)
    files = {"/a/" + "long" * 50: b"text", "empty": b"", "host": tmp_path / "file"}
    chunks = list(stream_tar([*file_entries(files), link_entry("/link", "host")]))
    assert all(chunks)
    with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as tar:
        assert [tar.extractfile(each).read() for each in tar] == [b"text", b"", *[b"x" * 512] * 2]


@pytest.mark.parametrize("size", [3, 5])
def test_content_of_another_length_is_damage(size):
    with pytest.raises(DamagedEntry, match="name is damaged"):
        list(stream_tar([TarEntry("name", size=size, chunks=lambda: [b"four"])]))
