import gzip
import os
import shutil
import stat
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard

from jaxbake.errors import BadInput
from jaxbake.oci.blobs import obtain_blob
from jaxbake.oci.image import Layer
from jaxbake.oci.manifest import LAYER_TYPE, Blob, digest_of
from jaxbake.progress import Progress
from jaxbake.runtime.errors import DamagedLayer
from jaxbake.runtime.local.flatten import link_tree, merged_listing, unpacked_stack
from jaxbake.runtime.local.layers import find_unpacked, unpacked, unpacking
from jaxbake.runtime.local.members import RefusedMember
from support.internals import rot_layer
from support.tars import folder, hard_link, layer_of, member, symlink, tar_of, tree_of

QUIET = Progress()
LONG = "deep/" + "é" * 100 + "/" + "n" * 200


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXBAKE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def from_blob(content, diff_id):
    path = obtain_blob(digest := digest_of(content), lambda path: path.write_bytes(content))
    return Layer(diff_id, lambda _: Blob(digest, len(content), LAYER_TYPE, path))


def stack_of(*layers):
    return unpacked_stack([layer_of(*members) for members in layers], QUIET)


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
@pytest.mark.parametrize("piece", [1, 511, 512, 700, 1 << 20])
def test_a_tar_unpacks_alike_however_it_is_cut(format, piece):
    members = [member("./a", b"1" * 513), member(LONG, b"2" * 512), symlink("s", LONG), member("e")]
    tar = tar_of(folder("./"), *members, hard_link("h", LONG), format=format)
    with unpacking() as sink:
        for start in range(0, len(tar), piece):
            sink.write(tar[start : start + piece])
        sink.finish(digest_of(tar))
    root = find_unpacked(digest_of(tar), thorough=True).folder
    files = {path: content for path, content in tree_of(root).items() if content is not None}
    assert files == {"a": b"1" * 513, LONG: b"2" * 512, "s": LONG, "e": b"", "h": b"2" * 512}
    assert (root / "h").samefile(root / LONG)


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress, bytes])
def test_any_compression_is_read_and_the_diff_id_is_checked(compress):
    tar = tar_of(member("a", b"1"))
    with pytest.raises(BadInput, match="not the tar that the image names"):
        unpacked(from_blob(compress(tar), other := digest_of(b"other")), QUIET)
    assert find_unpacked(other) is None
    assert tree_of(unpacked(from_blob(compress(tar), digest_of(tar)), QUIET).folder) == {"a": b"1"}


@pytest.mark.parametrize("tar", [b"no tar" * 200, tar_of(member("a", bytes(2000)))[:1000], b"cut"])
def test_what_is_no_whole_tar_is_refused(tar):
    with pytest.raises(BadInput, match="cannot be unpacked"):
        unpacked(from_blob(tar, digest_of(tar)), QUIET)


def test_a_blob_that_rotted_is_dropped():
    layer = layer_of(member("a", b"1"))
    path, _ = rot_layer(layer.diff_id)
    with pytest.raises(DamagedLayer):
        unpacked(layer, QUIET)
    assert not path.exists()


def test_the_listing_has_what_the_disk_cannot():
    capable = {"SCHILY.xattr.security.capability": "\x01\x02"}
    stack = stack_of(
        [
            folder("locked", 0o500, uid=7),
            member("locked/chage", b"x", mode=0o2755, gid=42, mtime=99, pax_headers=capable),
            member("null", kind=tarfile.CHRTYPE, devmajor=1, devminor=3),
            member("shadow", b"s", mode=0),
        ],
        [member("locked/more")],
    )
    listing = {path: it.member for path, it in merged_listing(stack).items()}
    assert (listing["locked"].mode, listing["locked"].uid) == (0o500, 7)
    chage, on_disk = listing["locked/chage"], (stack[0].folder / "locked/chage").stat()
    assert (chage.mode, chage.gid, chage.header().pax_headers) == (0o2755, 42, capable)
    assert (stat.S_IMODE(on_disk.st_mode), on_disk.st_mtime) == (0o755, 99)
    assert (listing["null"].major, listing["null"].minor, listing["shadow"].mode) == (1, 3, 0)
    assert not (stack[0].folder / "null").exists()
    assert (stack[0].folder / "locked").stat().st_mode & 0o700 == 0o700


CHANGES = (
    [
        *(member(name, b"old") for name in ("gone/a", "opaque/a", "again/a", "was folder/a")),
        *(member(name, b"old") for name in ("file", "was file", "kept/a", "linked")),
    ],
    [
        member("opaque/new", b"new"),
        member("opaque/.wh..wh..opq"),
        member("again/new", b"new"),
        *(member(f".wh.{name}") for name in ("gone", "file", "again", "linked")),
        member("was folder", b"first"),
        member("was folder", b"new"),
        folder("was file"),
        hard_link("kept/link", "linked"),
    ],
)
CHANGED = {
    **dict.fromkeys(["opaque", "again", "was file", "kept"]),
    **dict.fromkeys(["opaque/new", "again/new", "was folder"], b"new"),
    **dict.fromkeys(["kept/a", "kept/link"], b"old"),
}


@pytest.mark.parametrize("copy", [False, True])
def test_a_linked_tree_has_the_whiteouts_applied(tmp_path, copy):
    link_tree(stack := stack_of(*CHANGES), tmp_path / "root", copy)
    assert tree_of(tmp_path / "root") == CHANGED
    assert (tmp_path / "root/kept/a").samefile(stack[0].folder / "kept/a") != copy
    assert all(find_unpacked(layer.diff_id) for layer in stack)


def test_an_overlay_shows_the_same_tree(tmp_path):
    stack = stack_of([], *CHANGES, [])
    if subprocess.run(["unshare", "-rm", "true"]).returncode or not stack[1].is_stackable:
        pytest.skip("this machine allows no overlay without root")
    (tmp_path / "mount").mkdir()
    lower = ":".join(str(layer.folder) for layer in reversed(stack))
    script = f"mount -t overlay -o userxattr,lowerdir={lower} none mount && cp -r mount root"
    subprocess.run(["unshare", "-rm", "sh", "-c", script], cwd=tmp_path, check=True)
    assert tree_of(tmp_path / "root") == CHANGED


def test_a_file_system_without_links_or_whiteouts_still_gives_the_tree(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    for call in ("link", "mknod", "setxattr"):
        monkeypatch.setattr(os, call, refuse)
    link_tree(stack := stack_of(*CHANGES), tmp_path / "root")
    assert tree_of(tmp_path / "root") == CHANGED
    assert not find_unpacked(stack[1].diff_id, thorough=True).is_stackable


def test_a_link_to_a_lower_layer_has_each_images_own_content():
    for content in (b"one", b"two"):
        stack = stack_of([member("a", content)], [hard_link("b", "a")])
        assert (stack[-1].folder / "b").read_bytes() == content


def test_an_opaque_root_hides_all_lower_layers():
    stack = stack_of([member("a")], [member(".wh..wh..opq"), member("b")])
    assert [tree_of(layer.folder) for layer in stack] == [{"b": b""}]


@pytest.mark.parametrize(
    "layers",
    [
        lambda out: [[member("../" * 30 + f"{out}/new")]],
        lambda out: [[member(f"{out}/new")]],
        lambda out: [[symlink("s", out), member("s/new")]],
        lambda out: [[symlink("s", out), member("s/.wh.mine")]],
        lambda out: [[symlink("s", out), hard_link("t", "s"), member("t/new")]],
        lambda out: [[symlink("s", out)], [member("s/new")]],
        lambda out: [[hard_link("h", out / "mine")]],
        lambda out: [[hard_link("h", "../" * 30 + f"{out}/mine")]],
        lambda out: [[symlink("s", out), hard_link("h", "s/mine")]],
        lambda out: [[symlink("s", out)], [hard_link("h", "s/mine")]],
        lambda out: [[member("a/.wh...")]],
        lambda out: [[symlink(".", out)]],
    ],
)
def test_a_member_that_would_leave_its_folder_is_refused(tmp_path, layers):
    (outside := tmp_path / "outside").mkdir()
    (outside / "mine").write_bytes(b"mine")
    with pytest.raises(RefusedMember):
        stack_of(*layers(outside))
    assert tree_of(outside) == {"mine": b"mine"}
    assert (outside / "mine").stat().st_nlink == 1


def test_a_later_member_replaces_a_link_and_is_not_written_through_it(tmp_path):
    (mine := tmp_path / "mine").write_bytes(b"mine")
    members = [symlink("s", mine), member("s", b"2"), member("a", b"1"), hard_link("b", "a")]
    [layer] = stack_of([*members, member("b", b"3")])
    assert (tree_of(layer.folder), mine.read_bytes()) == (
        {"s": b"2", "a": b"1", "b": b"3"},
        b"mine",
    )


def edit_in_secret(path):
    before = path.stat()
    path.write_bytes(b"2")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "damage",
    [
        lambda root: edit_in_secret(root / "d/a"),
        lambda root: (root / "d/a").unlink(),
        lambda root: (root / "d/a").chmod(0o755),
        lambda root: (root / "d/added").touch(),
        lambda root: ((root / "s").unlink(), (root / "s").symlink_to("other")),
        lambda root: (root.parent / "listing.json.gz").write_bytes(b""),
        shutil.rmtree,
    ],
)
def test_a_damaged_copy_is_unpacked_again(damage):
    layer = layer_of(member("d/a", b"1"), symlink("s", "d"))
    damage(unpacked(layer, QUIET).folder)
    assert find_unpacked(layer.diff_id) is None
    assert tree_of(unpacked(layer, QUIET).folder) == {"d": None, "d/a": b"1", "s": "d"}


def test_a_layer_is_fetched_once_however_many_ask():
    layer, fetches = layer_of(member("a", b"1")), []
    counted = Layer(layer.diff_id, lambda it: fetches.append(1) or layer.fetch(it))
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(lambda _: unpacked(counted, QUIET).folder, range(3)))) == 1
    assert fetches == [1]


def test_a_run_that_is_killed_leaves_no_half_layer(cache, tmp_path):
    (tmp_path / "tar").write_bytes(tar := tar_of(folder("d", 0o500), member("d/a", bytes(9999))))
    script = """if True:
        import os
        from jaxbake.runtime.local.layers import unpacking
        with unpacking() as sink:
            sink.write(open("tar", "rb").read(5000))
            os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -9
    assert list(cache.rglob("a"))
    assert find_unpacked(digest_of(tar)) is None
    assert not list(cache.rglob("a"))
