"""The files in a squashfs, as unsquashfs reads them."""

import os
import re
import resource
import subprocess
import tarfile

import pytest

from jaxbake.errors import OutsideTrouble
from jaxbake.oci.export import Compression
from jaxbake.oci.image import Image
from jaxbake.squashfs.writing import find_mksquashfs
from support.squashed import ODD_VALUES, layer, squash, unsquashfs
from verify.seal import BrokenSeal, sealed_fingerprint

pytestmark = pytest.mark.network
LONG = "opt/" + "/".join(["größe and more" * 8] * 4)
FOLDER = {"type": tarfile.DIRTYPE, "mode": 0o755}


@pytest.fixture
def image(tmp_path):
    lower = {
        "etc/shadow": {"content": b"secret", "mode": 0o640, "gid": 42},
        "etc/fstab": b"/dev/sda1 /data ext4 defaults 0 0\n",
        "usr/bin/chage": {"content": b"program", "mode": 0o2755, "gid": 42, "mtime": 86400},
        "usr/bin/twin": {"type": tarfile.LNKTYPE, "linkname": "usr/bin/chage"},
        "bin": {"type": tarfile.SYMTYPE, "linkname": "usr/./bin/"},
        "dev/sda": {"type": tarfile.BLKTYPE},
        "srv": FOLDER | {"uid": 3_000_000, "gid": 7},
        "srv/removed": b"1",
        "var/emptied/old": b"1",
        "opt/replaced": b"old",
    }
    upper = {
        "srv/.wh.removed": b"",
        "var/emptied/.wh..wh..opq": b"",
        "var/emptied/new": b"",
        "opt/replaced": b"new",
        "opt/python/large": bytes(range(256)) * 10_001,
        LONG: b"deep",
    }
    config = {"Env": ["PATH=/usr/bin:/bin"], "WorkingDir": "/app/work"}
    return Image("linux/amd64", config, (layer(tmp_path, lower), layer(tmp_path, upper)))


@pytest.fixture
def root(image, tmp_path):
    unsquashfs("-d", tmp_path / "root", squash(image, tmp_path / "image.sqsh"))
    return tmp_path / "root"


def test_the_layers_are_merged_and_roots_with_no_new_privilege(root, tmp_path):
    rows = [
        line.split() for line in unsquashfs("-lln", "-UTC", tmp_path / "image.sqsh").split("\n")
    ]
    listed = {row[5].removeprefix("squashfs-root"): row for row in rows if row}
    assert listed["/usr/bin/chage"][:4] == ["-rwxr-xr-x", "0/0", "7", "1970-01-02"]
    assert {
        path: listed[path][:2] for path in ("", "/etc/shadow", "/srv", "/tmp", "/app/work")
    } == {
        "": ["drwxr-xr-x", "0/0"],
        "/etc/shadow": ["-rw-r-----", "0/0"],
        "/srv": ["drwxr-xr-x", "0/0"],
        "/tmp": ["drwxrwxrwt", "0/0"],
        "/app/work": ["drwxr-xr-x", "0/0"],
    }
    assert not [it for it in listed if re.search(r"\.wh\.|removed|emptied/old|dev/sda", it)]
    assert (root / "bin/twin").samefile(root / "usr/bin/chage")
    assert [(root / it).read_bytes() for it in ("opt/replaced", LONG)] == [b"new", b"deep"]
    assert (root / "opt/python/large").read_bytes() == bytes(range(256)) * 10_001
    assert (root / "etc/fstab").read_bytes() == b""


@pytest.mark.parametrize("name", ["image.sif", "image.sqsh"])
def test_one_image_gives_the_same_bytes_anywhere(image, tmp_path, monkeypatch, name):
    first = squash(image, tmp_path / name).read_bytes()
    monkeypatch.setenv("JAXBAKE_CACHE", str(tmp_path / "another cache"))
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "5")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(7))
    umask = os.umask(0o077)
    try:
        assert squash(image, tmp_path / "new folder" / name).read_bytes() == first
    finally:
        os.umask(umask)


@pytest.mark.parametrize("compression", Compression)
def test_the_compression_is_the_one_asked_for(image, tmp_path, compression):
    file = squash(image, tmp_path / "image.sqsh", compression)
    assert f"Compression {compression}\n" in unsquashfs("-stat", file)


def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(image, tmp_path):
    image = image.append([layer(tmp_path, {"noise": os.urandom(3_000_000)})])
    old = squash(image, file := tmp_path / "out/image.sif").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(OutsideTrouble, match=f"could not write {file}"):
            squash(image, file, "gzip")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (list(file.parent.iterdir()), file.read_bytes()) == ([file], old)


@pytest.mark.parametrize(
    "script",
    ["echo mksquashfs version 4.4", 'echo mksquashfs version 4.6.1; [ "$1" = -version ]'],
    ids=["too old", "without zstd"],
)
def test_an_unfit_mksquashfs_gives_way_to_conda_forges(
    hosts_own_mksquashfs, image, tmp_path, script
):
    assert find_mksquashfs(Compression.ZSTD) == hosts_own_mksquashfs
    hosts_own_mksquashfs.unlink()
    hosts_own_mksquashfs.write_text(f"#!/bin/sh\n{script}\n")
    hosts_own_mksquashfs.chmod(0o755)
    assert "/opt/replaced" in unsquashfs("-l", squash(image, tmp_path / "image.sqsh"))


def test_enroots_files_give_odd_values_and_the_command(image, tmp_path):
    """As `enroot start` does: the lines of /etc/environment, then /etc/rc in a shell."""
    config = {
        "Env": [f"{name}={value}" for name, value in ODD_VALUES.items()],
        "WorkingDir": "/usr",
        "Entrypoint": ["/usr/bin/env", "-0", "FROM=the entry's point"],
        "Cmd": ["COMMAND=$own"],
        "Labels": {"note": "two\nexit 9"},
    }
    file = squash(image.append((), config), tmp_path / "image.sqsh")
    lines, rc = (unsquashfs("-cat", file, f"etc/{name}") for name in ("environment", "rc"))
    assert not re.search(r"""(?m)\$\{|^\w+=["']|^ENROOT_""", lines)  # what Enroot would rewrite
    given = dict(line.split("=", 1) for line in lines.splitlines())
    (tmp_path / "rc").write_text(rc.replace("/etc/rc.local", f"{tmp_path}/rc.local"))

    def start(*arguments, **own):
        said = subprocess.check_output(["/bin/sh", tmp_path / "rc", *arguments], env=given | own)
        return dict(each.split("=", 1) for each in said.decode().split("\0") if each)

    expected = ODD_VALUES | {"PWD": "/usr", "FROM": "the entry's point", "COMMAND": "$own"}
    assert start().items() >= expected.items()
    assert start("COMMAND=mine", LINES="mine").items() >= {("COMMAND", "mine"), ("LINES", "mine")}
    (tmp_path / "rc.local").write_text('exec "$@"')  # as Pyxis does
    under_pyxis = start("env", "-0")
    assert (under_pyxis["LINES"], "FROM" in under_pyxis) == (ODD_VALUES["LINES"], False)


def test_the_seal_outlasts_what_a_runtime_writes(root, image, monkeypatch):
    monkeypatch.setenv("HOME", "/users/me")
    written = ["etc/passwd", "etc/rc.local", ".lock", "tmp/f", "users/me/.bashrc"]
    for path in (*written, "opt/python/__pycache__/a.pyc"):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("written")
    (root / "scratch").mkdir()
    assert sealed_fingerprint(str(root)) == image.fingerprint
    (root / "opt/jaxbake/seal.json").unlink()
    assert sealed_fingerprint(str(root)) is None


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("printf NEW >opt/replaced; touch -d @0 opt/replaced", "/opt/replaced differs"),
        ("rm usr/bin/twin", "/usr/bin/twin cannot be read"),
        ("touch usr/bin/new", "/usr/bin/new was added"),
        ("mkdir -p a/b; ln -s /opt a/b/c", "/a/b/c was added"),
        ("ln -sfn usr bin", "/bin differs"),
        ("chmod 600 opt/replaced", "/opt/replaced differs"),
        ("rm opt/replaced; mkdir opt/replaced", "/opt/replaced differs"),
        ("echo export A=1 >>etc/rc", "/etc/rc differs"),
        ("echo '{' >opt/jaxbake/seal.json", "seal.json is damaged"),
    ],
)
def test_any_other_change_breaks_the_seal(root, change, named):
    subprocess.run(["sh", "-ec", change], cwd=root, check=True)
    with pytest.raises(BrokenSeal, match=named):
        sealed_fingerprint(str(root))
