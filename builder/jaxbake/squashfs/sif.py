"""The Singularity Image Format: a header and descriptors around a squashfs.

The layout is that of `pkg/sif` in github.com/apptainer/sif, version 01.
"""

import struct
import uuid
from collections.abc import Mapping
from pathlib import Path

from jaxbake.oci.tar import EPOCH

SQUASHFS_OFFSET = 32768
_DESCRIPTORS_OFFSET, _DESCRIPTORS = 4096, 48  # signatures and overlays take the spare ones
_HEADER = struct.Struct("<32s10s3s3s16s8q")
_DESCRIPTOR = struct.Struct("<i?3I7q128s384s")
_LAUNCH = b"#!/usr/bin/env run-singularity\n"
_PARTITION, _JSON = 0x4004, 0x4006
_SQUASHFS, _PRIMARY_SYSTEM = 1, 2
_FIRST_GROUP = 0xF0000001
_ARCHITECTURES = {"linux/amd64": b"02", "linux/arm64": b"04"}


def wrap_as_sif(file: Path, platform: str, name: str, documents: Mapping[str, bytes]) -> None:
    """The file holds a squashfs from SQUASHFS_OFFSET on. Its id is made from `name`."""
    architecture = _ARCHITECTURES[platform]
    end = file.stat().st_size
    system = struct.pack("<ii3s", _SQUASHFS, _PRIMARY_SYSTEM, architecture)
    objects = [(_PARTITION, SQUASHFS_OFFSET, end - SQUASHFS_OFFSET, "", system)]
    with file.open("r+b") as sif:
        sif.seek(end)
        for title, content in documents.items():
            objects.append((_JSON, end, len(content), title, b""))
            end += sif.write(content)
        sif.seek(0)
        sif.write(
            _HEADER.pack(
                *(_LAUNCH, b"SIF_MAGIC", b"01", architecture),
                *(uuid.uuid5(uuid.NAMESPACE_URL, name).bytes, EPOCH, EPOCH),
                *(_DESCRIPTORS - len(objects), _DESCRIPTORS),
                *(_DESCRIPTORS_OFFSET, _DESCRIPTORS * _DESCRIPTOR.size),
                *(SQUASHFS_OFFSET, end - SQUASHFS_OFFSET),
            )
        )
        sif.seek(_DESCRIPTORS_OFFSET)
        for number, (kind, offset, size, title, extra) in enumerate(objects, 1):
            sif.write(
                _DESCRIPTOR.pack(
                    *(kind, True, number, _FIRST_GROUP, 0),
                    *(offset, size, size, EPOCH, EPOCH, 0, 0, title.encode(), extra),
                )
            )
