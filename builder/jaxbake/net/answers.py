"""Telling what was asked for from a maintenance page, and from a body that was cut short."""

from codecs import BOM_UTF8
from typing import TYPE_CHECKING

from jaxbake.net.retry import TransientFailure

if TYPE_CHECKING:
    import httpx

_ZIP, _GZIP, _BZIP2 = b"PK", b"\x1f\x8b", b"BZh"
_FIRST_BYTES = {".whl": _ZIP, ".zip": _ZIP, ".conda": _ZIP, ".gz": _GZIP, ".bz2": _BZIP2}


def states_its_end(response: "httpx.Response") -> bool:
    """Otherwise the body ends when the connection does, and a cut one looks whole."""
    is_chunked = "chunked" in response.headers.get("Transfer-Encoding", "").lower()
    return is_chunked or "Content-Length" in response.headers


def total_size(response: "httpx.Response") -> int | None:
    """Of the whole file, also where the answer holds a range of it."""
    header = "Content-Range" if response.status_code == 206 else "Content-Length"
    total = response.headers.get(header, "").rpartition("/")[2]
    return int(total) if total.isdecimal() else None


def can_start(file: str, content: bytes) -> bool:
    """Whether an archive of this name can start with these bytes, of which one is enough."""
    expected = _FIRST_BYTES.get(file[file.rfind(".") :], b"")
    return bool(content) and content[: len(expected)] == expected[: len(content)]


def is_text(content: bytes) -> bool:
    return content.removeprefix(BOM_UTF8)[:16].isascii()


def wrong_answer(
    url: str, wanted: str, advice: str = "", has_answered: bool = True
) -> TransientFailure:
    return TransientFailure(
        f"{url} did not answer with {wanted}.",
        "The server may be under maintenance, or a proxy may be cutting or replacing its answers. "
        f"Try again later. {advice}".strip(),
        headers={} if has_answered else None,
    )
