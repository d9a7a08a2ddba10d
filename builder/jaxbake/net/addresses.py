"""URLs: those of JAX's and PyTorch's own wheels, local files, and the credentials in a URL."""

import os
import re
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

from jaxbake.errors import BadInput
from jaxbake.logins import is_misread, logins_in
from jaxbake.places import expanded
from jaxbake.redaction import remember, remember_address

JAX_RELEASES = "jax-releases"
TORCH_PREFIX = "torch-"

JAX_RELEASES_VARIABLE = "JAXBAKE_JAX_RELEASES"
TORCH_INDEX_VARIABLE = "JAXBAKE_TORCH_INDEX"
_JAX_RELEASES_PAGE = "https://storage.googleapis.com/jax-releases/jax_cuda_releases.html"
_TORCH_INDEXES = "https://download.pytorch.org/whl"

_USER_INFO = re.compile(r"(?<=://)[^/]*@")
_VARIABLE = re.compile(r"\$\{(\w+)\}", re.ASCII)
PERCENT_ENCODE = (
    "In an address, percent-encode the password: %2F for /, %23 for #, %3F for ?, %40 for @, "
    "%25 for %, %20 for a space, %2C for a comma, %5B and %5D for brackets."
)


def jax_releases_page() -> str:
    return as_url(os.environ.get(JAX_RELEASES_VARIABLE) or _JAX_RELEASES_PAGE)


def torch_index(variant: str) -> str:
    root = as_url(os.environ.get(TORCH_INDEX_VARIABLE) or _TORCH_INDEXES)
    return f"{root.rstrip('/')}/{variant}"


def checked(url: str) -> str:
    """Remember the secrets in `url`, and refuse it if its login cannot be told from its server."""
    remember_address(url)
    try:
        is_sound = not is_misread(url) and urlsplit(url)
    except ValueError:
        is_sound = False
    if not is_sound:
        raise _not_encoded(url)
    return url


def split_addresses(setting: str, separator: str | None = None) -> list[str]:
    """The addresses in a list, which must not be split inside a password."""
    remember_address(setting)
    for start, end in logins_in(setting, is_setting=True):
        _, *later = setting[start:end].split(separator)
        if later and not later[-1].strip().startswith(("/", "./", "../", "~/")):  # /home/me@corp.io
            raise _not_encoded(setting[start - len("://") :])
    return [part.strip() for part in setting.split(separator)]


def _not_encoded(url: str) -> BadInput:
    """Only what follows the last `@` is sure to be no part of the password."""
    ends = [end for _, end in logins_in(url, is_setting=True)]
    server = re.match(r"[\w.-]+(:\d+)?", url[ends[0] :]) if ends else None
    if not server:
        return BadInput(
            "An address has a port that is no number, or a password that is cut off.",
            f"Check the indexes, proxies and mirrors in your settings. {PERCENT_ENCODE}",
        )
    return BadInput(
        f"The password in the address of {server[0]} is not percent-encoded.", PERCENT_ENCODE
    )


def without_login(url: str) -> str:
    return _USER_INFO.sub("", url, count=1)


def with_variables(url: str) -> str:
    """Fill in each `${NAME}` of the login. One that is not set stays, as it does with pip."""

    def value(variable: re.Match[str]) -> str:
        remember(os.environ.get(variable[1], ""))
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
        return checked(location)
    return (folder / expanded(location.removeprefix("file:"))).resolve().as_uri()


def local_path(url: str) -> Path | None:
    parts = urlsplit(url)
    return Path(url2pathname(parts.path)) if parts.scheme == "file" else None


def is_on_this_machine(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "file" or parts.hostname in ("localhost", "127.0.0.1", "::1")
