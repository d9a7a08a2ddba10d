"""Reading a tar's headers from bytes.

`tarfile` takes seconds for an image's files, and holds up the other layers' threads meanwhile. So
the two forms that nearly every member has are read here, and it gets the rest.
"""

import io
import re
import struct
import tarfile
from contextlib import suppress

from jaxbake.oci.compression import DamagedStream

BLOCK = tarfile.BLOCKSIZE
_LONGEST = 1 << 20
# Blocks that say more about the one that follows them.
_EXTENSIONS = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)
_USUAL = (tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.XHDTYPE)
_USTAR = struct.Struct("100s8s8s8s12s12s8xc100x8s80x155s12x")
_ONLY_A_PATH = re.compile(rb"(\d{1,7}) path=([^\0]+)\n")


def read_header(blocks: bytes) -> tarfile.TarInfo | int:
    """A member's header, or how many more bytes it has. Raises DamagedStream."""
    try:
        last = _read_block(blocks[-BLOCK:])
        if last.type in _EXTENSIONS:
            if not 0 <= last.size < _LONGEST - len(blocks):
                raise DamagedStream("a header in it is too long")
            return last.size + -last.size % BLOCK + BLOCK
        if len(blocks) == BLOCK:
            return last
        found = _ONLY_A_PATH.fullmatch(blocks[BLOCK:-BLOCK].rstrip(b"\0"))
        if found and int(found[1]) == found.end() and blocks[156:157] == tarfile.XHDTYPE:
            last.name = _text(found[2])
            return last
        with tarfile.TarFile(fileobj=io.BytesIO(blocks), encoding="utf-8") as tar:
            return tar.next() or last
    except (tarfile.TarError, ValueError, RecursionError) as error:
        raise DamagedStream(str(error)) from error


def _read_block(block: bytes) -> tarfile.TarInfo:
    """Its checksum is left alone: the diff id covers it."""
    name, *numbers, kind, magic, prefix = _USTAR.unpack(block)
    if magic == tarfile.POSIX_MAGIC and kind in _USUAL and not prefix[0]:
        with suppress(ValueError):  # a number that is too large for octal
            header = tarfile.TarInfo(_text(name))
            header.mode, header.uid, header.gid, header.size, header.mtime = (
                int(number.rstrip(b"\0"), 8) for number in numbers
            )
            header.type = kind
            return header
    return tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode("utf-8", "surrogateescape")
