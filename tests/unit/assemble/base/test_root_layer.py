import io
import tarfile

from jaxbake.assemble.base.root_layer import write_root_layer

CAPABILITY = {"SCHILY.xattr.security.capability": "net_raw"}


def layer_of(folder, *members):
    """Each member is a name, its content or the name that it is a hard link to, and its fields."""
    with tarfile.open(folder / "exported", "w") as exported:
        for name, content, fields in members:
            member = tarfile.TarInfo(name)
            for field, value in fields.items():
                setattr(member, field, value)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.LNKTYPE, content, b""
            member.size = len(content)
            exported.addfile(member, io.BytesIO(content))
    write_root_layer(folder / "exported", folder / "layer")
    return (folder / "layer").read_bytes()


def test_two_engines_exports_give_one_layer_with_the_files_as_they_were(tmp_path):
    own = {"mode": 0o2755, "gid": 42, "pax_headers": CAPABILITY}
    docker = layer_of(
        tmp_path,
        (".dockerenv", b"", {}),
        ("dev/console", b"", {}),
        ("etc/hostname", b"", {"mode": 0o755}),
        ("usr/bin/a", b"program", own | {"mtime": 1}),
        ("usr/bin/b", "usr/bin/a", own),
    )
    labelled = {"pax_headers": CAPABILITY | {"SCHILY.xattr.security.selinux": "label"}}
    podman = layer_of(
        tmp_path,
        ("./usr/bin/b", b"program", own | labelled | {"mtime": 2, "gname": "shadow"}),
        ("./usr/bin/a", "./usr/bin/b", own),
        ("./run/.containerenv", b"", {}),
    )
    assert docker == podman
    with tarfile.open(fileobj=io.BytesIO(podman)) as layer:
        first, second = layer.getmember("usr/bin/a"), layer.getmember("usr/bin/b")
        assert (first.mode, first.gid, first.pax_headers) == (0o2755, 42, CAPABILITY)
        assert (layer.extractfile(first).read(), second.linkname) == (b"program", first.name)
