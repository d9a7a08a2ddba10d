import csv
import gzip
import hashlib
import io
import os
import subprocess
import sys
import tarfile
import tracemalloc
import zipfile
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxbake.assemble.layers.wheel import Scheme, wheel_entries
from jaxbake.assemble.layers.writer import write_tar
from jaxbake.errors import CheckFailed
from jaxbake.oci.blobs import store_layer
from jaxbake.oci.compression import DamagedStream, GzipWriter
from support.odd_wheels import LARGE, LONG_NAME, locked, member, odd_wheel, record_hash, write_wheel

SCHEME = Scheme("/opt/python", "3.12")
SITE = "opt/python/lib/python3.12/site-packages"


def layer_of(*wheels):
    entries = (entry for path, row in wheels for entry in wheel_entries(row, path, SCHEME))
    return store_layer(lambda writer: write_tar(entries, writer))


def deflated(data):
    return zlib.compress(data, wbits=-15)


def test_gnu_tar_unpacks_a_correct_install(tmp_path):
    layer = layer_of(odd_wheel(tmp_path))
    subprocess.run(["tar", "-xpzf", layer.path, "-C", tmp_path], check=True)
    prefix, site = tmp_path / "opt/python", tmp_path / SITE

    for name, mode in {"zip64.bin": 0o644, "stored.bin": 0o644, "libspliced.so": 0o755}.items():
        assert (site / "odd" / name).read_bytes() == LARGE
        assert (site / "odd" / name).stat().st_mode & 0o7777 == mode
    assert (site / LONG_NAME).read_text() == "long"
    assert (prefix / "include/python3.12/odd/odd.h").exists()
    assert (prefix / "bin/odd-script").read_text() == "#!/opt/python/bin/python\nprint('script')\n"
    commands = {"Odd-Tool", "odd-window", "odd-script", "odd-shell"}
    assert {path.name for path in (prefix / "bin").iterdir()} == commands

    record = site / "odd-1.0.dist-info/RECORD"
    rows = {
        (site / row[0]).resolve(): row[1:] for row in csv.reader(record.read_text().splitlines())
    }
    assert rows.pop(record) == ["", ""]
    files = {path: path.read_bytes() for path in prefix.rglob("*") if path.is_file()}
    del files[record]
    assert rows == {path: [record_hash(data), str(len(data))] for path, data in files.items()}


def test_the_wheels_own_deflate_stream_is_in_the_layer(tmp_path):
    layer = layer_of(odd_wheel(tmp_path))
    blob = layer.path.read_bytes()
    assert blob.count(deflated(LARGE)) == 2
    assert layer.digest == "sha256:" + hashlib.sha256(blob).hexdigest()
    assert layer.diff_id == "sha256:" + hashlib.sha256(gzip.decompress(blob)).hexdigest()


def test_a_file_that_two_wheels_bring_is_in_the_layer_once(tmp_path):
    wheels = [write_wheel(tmp_path, {"nvidia/__init__.py": ""}, name) for name in ("one", "two")]
    with tarfile.open(layer_of(*wheels).path) as archive:
        names = archive.getnames()
    assert len(names) == len(set(names))
    assert f"{SITE}/nvidia/__init__.py" in names


def test_entry_points_as_loose_as_pip_takes_them_give_a_launcher_that_runs(tmp_path):
    points = "  [plugins]\n  a = b:c\n  a = 5%\n"
    points += "[console_scripts]\n  Say = this:x\n  Say = os:sep.lower"
    path, row = write_wheel(tmp_path, {"odd-1.0.dist-info/entry_points.txt": points})
    [launcher] = [e for e in wheel_entries(row, path, SCHEME) if e.path == "/opt/python/bin/Say"]
    text = b"".join(launcher.chunks())
    assert text.startswith(b"#!/opt/python/bin/python\n")
    assert subprocess.run([sys.executable], input=text, capture_output=True).stderr == b"/\n"


@pytest.mark.parametrize("damaged", ["", "odd/a", "odd/a,sha256=x,many", "odd/a,b,sha256=x,1"])
def test_a_file_without_a_sound_row_in_record_is_hashed(tmp_path, damaged):
    path = tmp_path / "odd-1.0-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("odd/a", "a")
        archive.writestr("odd-1.0.dist-info/WHEEL", "Wheel-Version: 1.0")
        archive.writestr("odd-1.0.dist-info/RECORD", f"{damaged}\n")
    *_, record = wheel_entries(locked(path, "odd"), path, SCHEME)
    assert f"odd/a,{record_hash(b'a')},1" in b"".join(record.chunks()).decode().splitlines()


def test_pip_is_named_after_the_images_python(tmp_path):
    points = "[console_scripts]\npip = pip:main\npip3 = pip:main\npip3.9 = pip:main\n"
    path, row = write_wheel(tmp_path, {"pip-1.0.dist-info/entry_points.txt": points}, "pip")
    commands = {e.path for e in wheel_entries(row, path, SCHEME) if "/bin/" in e.path}
    assert commands == {f"/opt/python/bin/{name}" for name in ("pip", "pip3", "pip3.12")}


@pytest.mark.parametrize(
    ("members", "said"),
    [
        ({"../outside.py": ""}, "leaves its folder"),
        ({"odd/../../outside.py": ""}, "leaves its folder"),
        ({"/etc/outside": ""}, "leaves its folder"),
        ({"odd-1.0.data/data/../outside": ""}, "leaves its folder"),
        ({"odd-1.0.data/scripts//etc/outside": ""}, "leaves its folder"),
        ({"odd-1.0.data/elsewhere/file": ""}, "none of the folders"),
        ({"odd-1.0.dist-info/entry_points.txt": "[gui_scripts]\n../x = a:b"}, "leaves its folder"),
        ({"odd-1.0.dist-info/entry_points.txt": "[gui_scripts]\nx = a"}, "names no function"),
        ({"odd-1.0.dist-info/entry_points.txt": "[gui_scripts]\nx"}, "not `name = value`"),
        ({"odd/.wh.file": ""}, "deletes files"),
        ({"odd/both": "", "odd/both/file": ""}, "both a file and a folder"),
        ({"other-1.0.dist-info/METADATA": ""}, "one .dist-info"),
    ],
)
def test_a_wheel_that_breaks_the_format_is_refused(tmp_path, cache, members, said):
    with pytest.raises(CheckFailed, match=f"odd-1.0-py3-none-any.whl cannot be installed.*{said}"):
        layer_of(write_wheel(tmp_path, members))
    assert not list(cache.glob("blobs/*"))


def test_a_later_format_and_a_file_that_is_no_zip_are_refused(tmp_path):
    path, row = write_wheel(tmp_path, {}, wheel_version="2.0")
    with pytest.raises(CheckFailed, match=r"Wheel-Version is 2\.0"):
        layer_of((path, row))
    path.write_text("<html>")
    with pytest.raises(CheckFailed, match="not a zip file"):
        layer_of((path, row))


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED])
@pytest.mark.parametrize("size", [1000, len(LARGE)])
def test_a_member_with_a_wrong_checksum_is_refused(tmp_path, compression, size):
    path, row = write_wheel(tmp_path, {member("odd/file", compression=compression): LARGE[:size]})
    content = bytearray(path.read_bytes())
    content[content.index(LARGE[500:520])] ^= 1
    path.write_bytes(content)
    with pytest.raises(CheckFailed, match="odd/file is damaged"):
        layer_of((path, row))


@pytest.mark.parametrize(
    ("pieces", "size"),
    [
        ([deflated(LARGE)[:-1]], len(LARGE)),
        ([deflated(LARGE) + b"trailing bytes"], len(LARGE)),
        ([deflated(LARGE) + b"x"], len(LARGE)),
        ([deflated(LARGE), b"x"], len(LARGE)),
        ([deflated(LARGE)], 10),
        ([b"\xff" * 100], len(LARGE)),
    ],
)
def test_only_a_whole_deflate_stream_is_spliced(pieces, size):
    with pytest.raises(DamagedStream):
        GzipWriter(lambda _: None).splice(pieces, zlib.crc32(LARGE), size)


@given(st.lists(st.tuples(st.binary(), st.integers(0, 30_000), st.sampled_from([0, 1, 7, 5000]))))
def test_any_mix_of_written_and_spliced_data_reads_back(steps):
    blob, plain = io.BytesIO(), b""
    writer = GzipWriter(blob.write)
    for seed, repeats, piece in steps[:4]:
        plain += (data := seed * repeats)
        if piece:
            raw = deflated(data)
            pieces = [raw[start : start + piece] for start in range(0, len(raw), piece)]
            writer.splice(pieces, zlib.crc32(data), len(data))
        else:
            writer.write(data)
    writer.flush()
    assert gzip.decompress(blob.getvalue()) == plain
    assert writer.plain_hash.digest() == hashlib.sha256(plain).digest()


def test_memory_does_not_grow_with_the_member(tmp_path):
    path, _ = write_wheel(tmp_path, {})
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("odd/zeros", "w") as file,
    ):
        file.writelines([bytes(1 << 20)] * 200 + [os.urandom(1000)])
    row = locked(path, "odd")
    tracemalloc.start()
    try:
        assert layer_of((path, row)).plain_size > 200 << 20
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()
