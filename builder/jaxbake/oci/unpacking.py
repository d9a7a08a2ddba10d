"""The tar in a layer's blob, which others compress with gzip, with zstd or not at all."""

from collections.abc import Iterator
from pathlib import Path

import zstandard

from jaxbake.oci.compression import CHUNK, DamagedStream, inflate_file, read_chunks
from jaxbake.oci.manifest import LAYER_TYPE, PLAIN_LAYER_TYPE, ZSTD_LAYER_TYPE

_MARKS = {b"\x1f\x8b": LAYER_TYPE, b"\x28\xb5\x2f\xfd": ZSTD_LAYER_TYPE}


def layer_type(blob: Path) -> str:
    """By its first bytes, as the engines tell it: Docker's manifests call any layer gzip."""
    start = b"".join(read_chunks(blob, size=4))
    return next((kind for mark, kind in _MARKS.items() if start.startswith(mark)), PLAIN_LAYER_TYPE)


def tar_chunks(blob: Path) -> Iterator[bytes]:
    """Raises DamagedStream, though not for every damage: the tar's diff id is the check."""
    readers = {LAYER_TYPE: inflate_file, ZSTD_LAYER_TYPE: _zstd_chunks}
    return readers.get(layer_type(blob), read_chunks)(blob)


def _zstd_chunks(blob: Path) -> Iterator[bytes]:
    try:
        with blob.open("rb") as packed:
            file = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            while chunk := file.read(CHUNK):
                yield chunk
    except zstandard.ZstdError as error:
        raise DamagedStream(str(error)) from error
