import io
import tarfile

from jaxbake.assemble.base.changes_layer import write_changes_layer


def tar_of(members, mtime=0):
    """Name -> content, or content and fields. A folder's name ends in /; text is a hard link."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        for name, given in members.items():
            content, fields = given if isinstance(given, tuple) else (given, {})
            member = tarfile.TarInfo(name)
            for field, value in {"mtime": mtime, **fields}.items():
                setattr(member, field, value)
            if name.endswith("/"):
                member.type = tarfile.DIRTYPE
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.LNKTYPE, content, b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return file.getvalue()


BELOW = [
    tar_of(
        {"etc/": (b"", {"mode": 0o750}), "etc/lock": b"", "etc/same": b"old", "etc/early": b"1"}
        | {"doc/": b"", "doc/kept": b"kept", "doc/sub/": b"", "doc/sub/gone": b"", "tmp/": b""}
    ),
    tar_of({"etc/.wh.early": b"", "lib/": b"", "lib/inside": b""}),
]


def layer_of(folder, changes, mtime=0):
    (folder / "changes").write_bytes(tar_of(changes, mtime))
    write_changes_layer(folder / "changes", [[tar] for tar in BELOW], folder / "layer")
    with tarfile.open(folder / "layer") as layer:
        return {member.name: member for member in layer}, (folder / "layer").read_bytes()


def test_two_runtimes_accounts_of_one_job_give_one_layer(tmp_path):
    program = (b"program", {"mode": 0o2755, "gid": 42})
    exact = {"etc/same": b"new", "doc/.wh.sub": b"", "a": program, "b": "a", "lib": b"file"}
    loose = (
        {"./b": program, "./a": "./b", "./lib": b"file", "./tmp/": b"", "./.dockerenv": b""}
        | {"./etc/": (b"", {"mode": 0o750}), "./etc/lock": b"", "./etc/same": b"new"}
        | {"./etc/hosts": b"the host's", "./etc/.wh.early": b"", "./.wh.handed-in": b""}
        | {"./doc/": b"", "./doc/.wh..wh..opq": b"", "./doc/kept": b"kept"}
    )
    members, layer = layer_of(tmp_path, exact, mtime=1)
    assert layer == layer_of(tmp_path, loose, mtime=2)[1]
    assert list(members) == ["a", "b", "doc", "doc/.wh.sub", "etc", "etc/same", "lib"]
    assert (members["a"].mode, members["a"].gid, members["b"].linkname) == (0o2755, 42, "a")
    assert members["etc"].mode == 0o750


def test_a_new_owner_is_a_change_and_so_is_a_removed_files_return(tmp_path):
    members, _ = layer_of(tmp_path, {"etc/lock": (b"", {"uid": 5}), "etc/early": b"1"})
    assert list(members) == ["etc", "etc/early", "etc/lock"]
