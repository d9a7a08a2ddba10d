"""Layers made of a few members."""

import io
import tarfile

from jaxbake.oci.blobs import find_layer, store_tar
from jaxbake.oci.image import Layer
from jaxbake.oci.manifest import digest_of


def member(name, content=b"", kind=tarfile.REGTYPE, **fields):
    header = tarfile.TarInfo(name)
    header.type, header.size = kind, len(content)
    for field, value in fields.items():
        setattr(header, field, value)
    return header, content


def folder(name, mode=0o755, **fields):
    return member(name, kind=tarfile.DIRTYPE, mode=mode, **fields)


def symlink(name, target):
    return member(name, kind=tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target):
    return member(name, kind=tarfile.LNKTYPE, linkname=str(target))


def tar_of(*members, format=tarfile.PAX_FORMAT):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=format) as tar:
        for header, content in members:
            tar.addfile(header, io.BytesIO(content))
    return file.getvalue()


def layer_of(*members):
    store_tar([tar := tar_of(*members)])
    return Layer.cached(find_layer(digest_of(tar)))


def tree_of(root):
    """Path -> a file's bytes, a link's target, or None."""

    def content(path):
        if path.is_symlink():
            return str(path.readlink())
        return path.read_bytes() if path.is_file() else None

    return {str(path.relative_to(root)): content(path) for path in root.rglob("*")}
