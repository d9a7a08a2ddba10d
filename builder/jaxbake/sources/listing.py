"""The files that a package index, a page of links or a folder offers."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from jaxbake.errors import OutsideTrouble
from jaxbake.limits import LISTING, join_limited, read_limited
from jaxbake.net.addresses import local_path, torch_index, without_login
from jaxbake.net.answers import states_its_end, wrong_answer
from jaxbake.net.http import fetch, require_success
from jaxbake.platforms import Platform
from jaxbake.sources.pages import is_list_of_packages

if TYPE_CHECKING:
    import httpx

_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_SHA256 = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True)
class Source:
    url: str
    flat: bool = False  # one page or folder for all packages, as with `--find-links`
    label: str = "index"  # what the lock calls it
    optional: bool = False  # a folder from pip's settings, which pip allows to be absent

    def page(self, package: str) -> str:
        return self.url if self.flat else f"{self.url.rstrip('/')}/{package}/"


@dataclass(frozen=True)
class Link:
    file: str
    url: str
    sha256: str | None = None
    size: int | None = None
    requires_python: str | None = None
    yanked: bool = False
    metadata_sha256: str | None = None  # of the side file
    uploaded: str | None = None  # the day in UTC, as 2024-01-31


def is_for(platform: Platform, file: str) -> bool:
    """Whether the file is a wheel for this platform, a pure wheel or a source archive."""
    endings = rf"{platform.system}\w*_{platform.machine}[\w.]*\.whl|-any\.whl|\.tar\.gz|\.zip"
    return bool(re.fullmatch(rf"[\w.+!-]+({endings})", file, re.ASCII))


def read_links(
    connect: Callable[[], "httpx.Client"], source: Source, url: str, platform: Platform
) -> list[Link]:
    """The platform's files on a page of `source`, without logins. An index may lack the page."""
    path = local_path(url)
    if path:
        try:
            links = list(_local_links(path, source))
        except ValueError:
            raise OutsideTrouble(f"{path} is no list of packages.", "Mend its links.") from None
    else:
        read = partial(_remote_links, url, source, platform)
        links = fetch(connect(), url, read, {"Accept": _ACCEPT})
    return [link for link in links if is_for(platform, link.file)]


def _remote_links(
    url: str, source: Source, platform: Platform, response: "httpx.Response"
) -> list[Link]:
    # PyTorch's index is a bucket, which answers 403 for what it does not hold.
    is_bucket = source.label != "index" or _is_pytorchs(url)
    absent = (403, 404, 410) if is_bucket else (404, 410)
    if response.status_code in absent and not source.flat:
        return []
    require_success(response, url)
    body, base = join_limited(response.iter_bytes(), LISTING, url), without_login(str(response.url))
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        if "json" in response.headers.get("Content-Type", ""):
            # pypi_simple's ProjectPage is far slower: it validates every platform's files.
            files = json.loads(body)["files"]
            return [_json_link(file, base) for file in files if is_for(platform, file["filename"])]
        if is_list_of_packages(body, may_be_cut=not states_its_end(response)):
            return list(_html_links(body, base))
    advice = "If it lasts, check the address: that of an index usually ends in /simple."
    if source.flat:
        advice = "If it is meant to list nothing, head it `Links for`, or take it off `find_links`."
    raise wrong_answer(url, "a list of packages", advice)


def _is_pytorchs(url: str) -> bool:
    """Users also add PyTorch's index themselves, as its instructions tell them to."""
    return without_login(url).startswith(without_login(torch_index("")))


def _local_links(path: Path, source: Source) -> Iterable[Link]:
    try:
        if path.is_file():
            return [_file(path)] if path.suffix == ".whl" else _page_links(path)
        if not source.flat and (page := path / "index.html").is_file():
            return _page_links(page)
        if not path.exists() and (source.optional or (not source.flat and path.parent.is_dir())):
            return []
        return [_file(file) for file in sorted(path.iterdir())]
    except OSError as error:
        raise OutsideTrouble(
            f"Cannot read the wheels in {path}: {error.strerror}.",
            "Mend that path where it is named as an index or in `find_links`.",
        ) from None


def _page_links(path: Path) -> Iterator[Link]:
    return _html_links(read_limited(path, LISTING), path.as_uri())


def _file(path: Path) -> Link:
    return Link(path.name, path.as_uri())


def _json_link(file: dict[str, Any], base: str) -> Link:
    side = file.get("core-metadata")
    return Link(
        file=file["filename"],
        url=_absolute(file["url"], base),
        sha256=_digest(file.get("hashes", {}).get("sha256") or ""),
        size=file.get("size"),
        requires_python=file.get("requires-python"),
        yanked=bool(file.get("yanked")),
        metadata_sha256=_digest(side.get("sha256") or "") if isinstance(side, dict) else None,
        uploaded=_day(file.get("upload-time")),
    )


def _html_links(html: bytes, base: str) -> Iterator[Link]:
    """A file is named by its address: on JAX's page the text of a link includes a folder."""
    from pypi_simple import RepositoryPage

    for anchor in RepositoryPage.from_html(html, base_url=base).links:
        url, fragment = urldefrag(anchor.url)
        side = anchor.get_str_attrib("data-core-metadata") or ""
        yield Link(
            file=unquote(urlsplit(url).path.rpartition("/")[2]),
            url=_absolute(url, base),
            sha256=_digest(fragment.removeprefix("sha256=")),
            requires_python=anchor.get_str_attrib("data-requires-python"),
            yanked="data-yanked" in anchor.attrs,
            metadata_sha256=_digest(side.removeprefix("sha256=")),
            uploaded=_day(anchor.get_str_attrib("data-upload-time")),
        )


def _absolute(url: str, base: str) -> str:
    url = url.partition("#")[0]
    if not url.startswith(("https://", "http://")):
        url = urljoin(base, url)
        if local_path(url) and not local_path(base):
            raise ValueError("a remote page links to a file on this machine")
    return url


def _day(time: object) -> str | None:
    found = _DAY.match(time) if isinstance(time, str) else None
    return found[0] if found else None


def _digest(text: str) -> str | None:
    return text.lower() if _SHA256.fullmatch(text.lower()) else None
