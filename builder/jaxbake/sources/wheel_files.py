"""A wheel's metadata, size and hash, read with as little of it as its server allows."""

import hashlib
import io
import tarfile
import tempfile
import zipfile
import zlib
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import urlsplit

from jaxbake.errors import OutsideTrouble
from jaxbake.files import sha256_of
from jaxbake.limits import METADATA, TooLarge, join_limited, read_limited
from jaxbake.net.addresses import local_path, redact
from jaxbake.net.http import opened, require_success
from jaxbake.sources.source_metadata import SourceMetadata, read_source_metadata

if TYPE_CHECKING:
    import httpx

_BLOCK = 256 * 1024
_AS_STORED = {"Accept-Encoding": "identity"}
_NEEDED = (
    "metadata-version",
    "name",
    "version",
    "requires-python",
    "requires-dist",
    "provides-extra",
)


def read_metadata(client: "httpx.Client", url: str) -> str:
    """The fields that a resolver needs: from the side file, by ranges, or from the whole wheel."""
    parts = urlsplit(url)
    try:
        if path := local_path(url):
            with path.open("rb") as file:
                return _metadata_in(file)
        # Mirrors often serve the side file without announcing it.
        side_file = parts._replace(path=parts.path + ".metadata").geturl()
        with opened(client, side_file, tries=2) as response:  # some answer 500 if they lack it
            chunks = response.iter_bytes() if response.is_success else ()
            if b"Metadata-Version:" in (side := join_limited(chunks, METADATA, "METADATA"))[:4096]:
                return _needed_fields(side)
        with opened(client, url, _AS_STORED | {"Range": "bytes=0-0"}) as response:
            require_success(response, url)
            if response.status_code != 206:
                with tempfile.TemporaryFile() as whole:
                    whole.writelines(response.iter_bytes())
                    return _metadata_in(whole)
        ranges = _RemoteFile(client, url, _total_size(response) or 0)
        return _metadata_in(io.BufferedReader(ranges, _BLOCK))
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, TooLarge) as error:
        raise _unreadable(url, error) from None


def read_source(client: "httpx.Client", url: str) -> SourceMetadata:
    """The whole archive is read: its side file is PKG-INFO, which often lists no requirements."""
    try:
        if path := local_path(url):
            with path.open("rb") as file:
                return read_source_metadata(file)
        with opened(client, url, _AS_STORED) as response, tempfile.TemporaryFile() as whole:
            require_success(response, url)
            whole.writelines(response.iter_bytes())
            whole.seek(0)
            return read_source_metadata(whole)
    except (OSError, zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, TooLarge) as error:
        raise _unreadable(url, error) from None


def read_size(client: "httpx.Client", url: str) -> int:
    with opened(client, url, _AS_STORED | {"Range": "bytes=0-0"}) as response:
        require_success(response, url)
        return _total_size(response) or sum(map(len, response.iter_bytes()))


def read_hash_and_size(client: "httpx.Client", url: str) -> tuple[str, int]:
    if path := local_path(url):
        try:
            return sha256_of(path), path.stat().st_size
        except OSError as error:
            raise _unreadable(url, error) from None
    digest, size = hashlib.sha256(), 0
    with opened(client, url, _AS_STORED) as response:
        require_success(response, url)
        for chunk in response.iter_bytes():
            digest.update(chunk)
            size += len(chunk)
    return digest.hexdigest(), size


def _unreadable(url: str, error: Exception) -> OutsideTrouble:
    cause = error.cause.rstrip(".") if isinstance(error, TooLarge) else error
    return OutsideTrouble(
        f"The file {redact(url)} cannot be read: {cause}.", "Replace or remove it at that source."
    )


def _total_size(response: "httpx.Response") -> int | None:
    header = "Content-Range" if response.status_code == 206 else "Content-Length"
    total = response.headers.get(header, "").rpartition("/")[2]
    return int(total) if total.isdigit() else None


def _metadata_in(file: IO[bytes]) -> str:
    with zipfile.ZipFile(file) as wheel:
        for name in wheel.namelist():
            if name.endswith(".dist-info/METADATA") and name.count("/") == 1:
                return _needed_fields(read_limited(wheel.open(name), METADATA, "METADATA"))
    raise zipfile.BadZipFile("it holds no METADATA")


def _needed_fields(metadata: bytes) -> str:
    from email.parser import HeaderParser

    fields = HeaderParser().parsestr(metadata.decode(errors="replace")).items()
    return "".join(
        f"{key}: {' '.join(value.split())}\n" for key, value in fields if key.lower() in _NEEDED
    )


class _RemoteFile(io.RawIOBase):
    """A file on a server that answers range requests."""

    def __init__(self, client: "httpx.Client", url: str, size: int) -> None:
        self._client, self._url, self._size, self._position = client, url, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        if end <= self._position:
            return 0
        wanted = _AS_STORED | {"Range": f"bytes={self._position}-{end - 1}"}
        with opened(self._client, self._url, wanted) as response:
            require_success(response, self._url)
            if response.status_code != 206:
                raise OSError("its server stopped answering range requests")
            data = response.read()[: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
