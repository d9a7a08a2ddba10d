"""URLs: those of JAX's and PyTorch's own wheels, local files, and the credentials in a URL."""

import os
import re
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from jaxbake.places import expanded

JAX_RELEASES = "jax-releases"
TORCH_PREFIX = "torch-"

JAX_RELEASES_VARIABLE = "JAXBAKE_JAX_RELEASES"
TORCH_INDEX_VARIABLE = "JAXBAKE_TORCH_INDEX"
_JAX_RELEASES_PAGE = "https://storage.googleapis.com/jax-releases/jax_cuda_releases.html"
_TORCH_INDEXES = "https://download.pytorch.org/whl"

_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_VARIABLE = re.compile(r"\$\{(\w+)\}", re.ASCII)
_CONDA_TOKEN = re.compile(r"(://[^/\s]+)/t/[^/\s]+")
_QUERY = re.compile(r"(://[^\s?]+)\?[^\s'\")]+")


def jax_releases_page() -> str:
    return as_url(os.environ.get(JAX_RELEASES_VARIABLE) or _JAX_RELEASES_PAGE)


def torch_index(variant: str) -> str:
    root = as_url(os.environ.get(TORCH_INDEX_VARIABLE) or _TORCH_INDEXES)
    return f"{root.rstrip('/')}/{variant}"


def redact(text: str) -> str:
    """Strip passwords, conda tokens and signed queries from every URL in `text`."""
    return _QUERY.sub(r"\1", _CONDA_TOKEN.sub(r"\1", without_login(text)))


def without_login(url: str) -> str:
    return _USER_INFO.sub("", url)


def with_variables(url: str) -> str:
    """Fill in each `${NAME}` of the login. One that is not set stays, as it does with pip."""

    def value(variable: re.Match[str]) -> str:
        return quote(os.environ.get(variable[1], "").strip(), safe="") or variable[0]

    return _USER_INFO.sub(lambda login: _VARIABLE.sub(value, login[0]), url, count=1)


def variables_in(url: str) -> list[str]:
    return _VARIABLE.findall(url)


def with_login_of(source: str, url: str) -> str:
    """Copy the login in `source` to `url`, if both have the same scheme, host and port."""
    lender, borrower = urlsplit(source), urlsplit(url)
    server = lender.netloc.rpartition("@")[2]
    if (lender.scheme, server) == (borrower.scheme, borrower.netloc):
        return borrower._replace(netloc=lender.netloc).geturl()
    return url


def as_url(location: str, folder: Path = Path()) -> str:
    if "://" in location:
        return location
    return (folder / expanded(location.removeprefix("file:"))).resolve().as_uri()


def local_path(url: str) -> Path | None:
    parts = urlsplit(url)
    return Path(url2pathname(parts.path)) if parts.scheme == "file" else None


def is_on_this_machine(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "file" or parts.hostname in ("localhost", "127.0.0.1", "::1")
