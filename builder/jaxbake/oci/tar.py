"""The build context as a stream, so that gigabytes of wheels are not copied on the way."""

import io
import tarfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from jaxbake.progress import Advance

Context = Mapping[str, bytes | Path]
_CHUNK = 1 << 20


def context_size(context: Context) -> int:
    return sum(map(_size, context.values()))


def stream_context(context: Context, advance: Advance) -> Iterator[bytes]:
    for name, content in context.items():
        member = tarfile.TarInfo(name)
        member.size, member.mtime = _size(content), int(time.time())
        yield member.tobuf(tarfile.PAX_FORMAT)
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
            while chunk := file.read(_CHUNK):
                yield chunk
                advance(len(chunk))
        if padding := -member.size % tarfile.BLOCKSIZE:
            yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _size(content: bytes | Path) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size
