"""A maintenance page or a cut body is tried again, and is never taken for an answer or kept."""

import tarfile
from contextlib import closing

import pytest

from jaxbake.assemble.downloads import cached_path, download, missing_files
from jaxbake.errors import OutsideTrouble
from jaxbake.files import sha256_of
from jaxbake.lock.model import Wheel
from jaxbake.net.retry import BRIEF
from jaxbake.platforms import AMD64
from jaxbake.progress import Progress
from jaxbake.publish.catalog.model import read_catalog
from jaxbake.resolve.conda.channel import CondaChannel
from jaxbake.resolve.processes import Processes
from jaxbake.sources import client as client_module
from jaxbake.sources.client import IndexClient
from jaxbake.sources.listing import Source
from jaxbake.sources.pages import is_list_of_packages
from support.index import FAULTS, Index
from support.registry_front import serving
from support.world import cell, make_channel


def faults(*quick):
    slow = pytest.mark.exhaustive
    return [pytest.param(name, marks=() if name in quick else slow) for name in FAULTS]


USUAL = faults("maintenance page", "cut", "cut, no length")
NEEDS = [f"dependency-{number}" for number in range(20)]


@pytest.fixture(autouse=True)
def far_away(monkeypatch, waits):
    """What comes from this machine would not be cached at all."""
    monkeypatch.setattr(client_module, "is_on_this_machine", lambda url: False)


def spoil(index, fault, where, times):
    left = [fault] * times
    index.spoil = lambda path: left.pop() if where in path and left else None
    return left


def link_of(sources, index):
    [link] = sources.links(Source(index.url), "acme", AMD64)
    return link


def listing(sources, index):
    return link_of(sources, index).file


def page_of_links(sources, index):
    return [
        each.file for each in sources.links(Source(f"{index.root}/links/", True), "acme", AMD64)
    ]


def metadata(sources, index):
    return sources.metadata(link_of(sources, index))


def hash_and_size(sources, index):
    return sources.hash_and_size(link_of(sources, index))


# What is asked, the paths that fail, and the traits that the index lacks.
QUESTIONS = {
    "JSON listing": (listing, "/simple/", ()),
    "HTML listing": (listing, "/simple/", ("json",)),
    "page of links": (page_of_links, "/links/", ()),
    "side file": (metadata, "/files/", ()),
    "ranges": (metadata, "/files/", ("metadata_files",)),
    "whole wheel": (metadata, "/files/", ("metadata_files", "ranges")),
    "size": (hash_and_size, "/files/", ("json",)),
    "hash": (hash_and_size, "/files/", ("hashes",)),
}


@pytest.mark.parametrize("fault", USUAL)
@pytest.mark.parametrize("question", QUESTIONS)
def test_a_bad_answer_is_tried_again_and_not_kept(index, home, monkeypatch, question, fault):
    ask, where, lacks = QUESTIONS[question]
    index.add("acme", "1.0", NEEDS)
    vars(index).update(dict.fromkeys(lacks, False))

    def answer(cache):
        monkeypatch.setenv("JAXBAKE_CACHE", str(home / cache))
        with IndexClient() as sources:
            return ask(sources, index)

    right = answer("healthy")
    spoil(index, fault, where, 1000)
    with pytest.raises(OutsideTrouble, match=r"(?s)did not answer with.*Try again later"):
        answer("cache")
    left = spoil(index, fault, where, BRIEF - 1)
    assert answer("cache") == right
    assert not left


def test_a_side_file_must_have_the_hash_that_its_listing_gives(index):
    index.add("acme", "1.0", NEEDS)
    answer = index.answer

    def cut_by_a_proxy(path):
        kind, body = answer(path)
        if path.endswith(".metadata"):
            return kind, body[: len(body) // 2]
        hashed = b'"core-metadata": {"sha256": "%s"}, "size"' % (b"a" * 64)
        return kind, body.replace(b'"size"', hashed)

    index.answer = cut_by_a_proxy
    with IndexClient() as sources:
        assert NEEDS[-1] in metadata(sources, index)


@pytest.mark.parametrize("fault", USUAL)
def test_a_source_archive_is_read_only_when_whole(index, home, fault):
    (home / "PKG-INFO").write_text("Name: acme\nVersion: 1.0\nRequires-Dist: numpy\n")
    with tarfile.open(index.folder / "acme-1.0.tar.gz", "w:gz") as archive:
        archive.add(home / "PKG-INFO", "acme-1.0/PKG-INFO")
    index.hashes = False
    left = spoil(index, fault, "/files/", BRIEF - 1)
    with IndexClient() as sources:
        assert "Requires-Dist: numpy" in metadata(sources, index)
    assert not left


@pytest.mark.parametrize(
    "page",
    [
        '<meta name="pypi:repository-version" content="1.0"><h1>acme</h1>',
        "<html><body><h1>Links for acme</h1></body></html>",
        '<html><title>Index of /wheels/</title><a href="../">../</a></html>',
        "<!DOCTYPE html>\n<html><body>\n</body></html>",
        "<html><body>Our wheels: <A HREF=a-1-cp312-cp312-win_amd64.whl>a</A>",
    ],
)
def test_a_list_may_be_empty_or_written_by_hand(page):
    assert is_list_of_packages(page.encode(), may_be_cut=False)


def test_no_beginning_of_a_page_passes_for_the_whole():
    links = "".join(f'<a href="a-{n}.tar.gz#sha256=0">a-{n}.tar.gz</a><br>\n' for n in range(3))
    page = f"<!DOCTYPE html>\n<html><body><h1>Links for a</h1>\n{links}</body>".encode()
    assert [end for end in range(len(page) + 1) if is_list_of_packages(page[:end], True)] == [
        len(page)
    ]


def locked(path):
    size = path.stat().st_size
    return Wheel(name="acme", version="1.0", file=path.name, sha256=sha256_of(path), size=size)


@pytest.mark.parametrize("fault", USUAL)
def test_a_download_outlasts_bad_answers_and_blames_no_lock(index, fault):
    wheel = locked(index.add("acme", "1.0"))
    spoil(index, fault, "/files/", 1000)
    with pytest.raises(OutsideTrouble, match="Could not download"):
        download([wheel], cell("12.8"), Progress())
    left = spoil(index, fault, "/files/", BRIEF - 1)
    download([wheel], cell("12.8"), Progress())
    assert not left and not missing_files([wheel])


@pytest.mark.parametrize("ranges", [True, False])
def test_a_wheel_that_was_fetched_for_its_hash_is_not_fetched_again(index, ranges):
    index.hashes, index.metadata_files, index.ranges = False, False, ranges
    path = index.add("acme", "1.0")
    with IndexClient() as sources:
        metadata(sources, index)
        index.requests.clear()
        assert hash_and_size(sources, index) == (sha256_of(path), path.stat().st_size)
    assert len(index.requests) == int(ranges)  # without ranges, its metadata took the whole file
    assert not missing_files([locked(path)])
    assert cached_path(locked(path)).read_bytes() == path.read_bytes()


def test_a_listing_with_a_secret_in_its_links_is_not_stored(index, home):
    index.add("acme", "1.0")
    index.answer = lambda _: ("text/html", b'<a href="/acme-1.0.tar.gz?token=s3cret">a</a>')
    with IndexClient() as sources:
        assert link_of(sources, index).url.endswith("s3cret")
    assert not list((home / "cache").rglob("*"))


@pytest.fixture
def channel(tmp_path, monkeypatch):
    """conda-forge behind a token, on a server that lets its answers be cached."""
    make_channel(tmp_path)

    def answer(path):
        file = tmp_path / path.removeprefix("/t/tk-s3cret/")
        return ("application/json", file.read_bytes()) if file.is_file() else None

    with Index(tmp_path / "server") as server:
        server.answer, server.headers = answer, {"Cache-Control": "public, max-age=3600"}
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", f"{server.root}/t/tk-s3cret")
        yield server


def versions_of_make():
    with IndexClient() as sources, closing(Processes()) as processes:
        return CondaChannel(sources, processes, refresh=False).versions_of(cell("12.8"), "make")


@pytest.mark.parametrize("fault", faults("maintenance page"))
def test_bad_repodata_is_tried_again_and_not_kept(channel, home, monkeypatch, fault):
    monkeypatch.setattr("jaxbake.resolve.conda.channel.BRIEF", 2)  # each try is a process
    spoil(channel, fault, "/linux-64/", 1000)
    with pytest.raises(OutsideTrouble, match="did not answer with usable repodata"):
        versions_of_make()
    spoil(channel, fault, "/linux-64/", 0)
    assert versions_of_make() == ["4.4.1"]
    stored = [file.read_bytes() for file in (home / "cache").rglob("*") if file.is_file()]
    assert stored and not any(b"s3cret" in content for content in stored)


@pytest.mark.parametrize("page", [b"<h1>Back soon</h1>", b'{"status": "down"}', b'{"vers', b""])
def test_a_catalog_outlasts_a_bad_answer_and_is_not_blamed_for_it(page):
    pages = [page] * (BRIEF + 1) + [b'{"repository": "team/jax", "images": []}']
    with serving(lambda _: (200, {}, pages.pop(0))) as site:
        with pytest.raises(OutsideTrouble, match="did not answer with a catalog"):
            read_catalog(f"http://{site.host}/")
        assert read_catalog(f"http://{site.host}/").repository == "team/jax"


def test_a_page_of_links_that_holds_only_prose_is_told_how_to_list_nothing():
    with (
        serving(lambda _: (200, {}, b"<html><p>Wheels will be put here.</p></html>")) as site,
        IndexClient() as sources,
        pytest.raises(OutsideTrouble, match="head it `Links for`"),
    ):
        sources.links(Source(f"http://{site.host}/", True), "acme", AMD64)
