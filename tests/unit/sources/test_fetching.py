import os
import shutil
import ssl
import subprocess
import tarfile
from dataclasses import replace

import pytest

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.files import sha256_of
from jaxbake.lock.locate import locate_wheels
from jaxbake.lock.model import Wheel
from jaxbake.net.http import http_client
from jaxbake.platforms import AMD64
from jaxbake.sources import client as client_module
from jaxbake.sources.client import IndexClient
from jaxbake.sources.listing import Link, Source
from support.index import Index
from support.wheels import make_wheel
from support.world import cell


def locked(path, source="index"):
    name, version = path.name.split("-")[:2]
    size = path.stat().st_size
    return Wheel(
        name=name, version=version, file=path.name, sha256=sha256_of(path), size=size, source=source
    )


def fetched(path, source="index", **keys):
    wheel = locked(path, source)
    with http_client() as client:
        return client.get(locate_wheels([wheel], cell("12.8", **keys))[wheel.sha256]).content


@pytest.mark.parametrize(
    ("name", "version", "source"),
    [
        ("numpy", "2.0", "index"),
        ("jaxlib", "0.4.13+cuda11.cudnn86", "jax-releases"),
        ("torch", "2.3.1+cu118", "torch-cu118"),
    ],
)
def test_each_source_is_found_by_its_label(index, name, version, source):
    path = index.add(name, version)
    assert fetched(path, source) == path.read_bytes()


def test_a_local_copy_with_the_right_hash_spares_the_network(index, tmp_path, monkeypatch):
    path = index.add("numpy", "2.0")
    make_wheel(tmp_path / "other", "numpy", "2.0", ["changed"])
    copy = make_wheel(tmp_path / "same", "numpy", "2.0")
    folders = [tmp_path / name for name in ("absent", "other", "same")]
    monkeypatch.setenv("PIP_FIND_LINKS", " ".join(map(str, folders)))
    assert [*locate_wheels([locked(path)], cell("12.8")).values()] == [copy.resolve().as_uri()]
    assert index.requests == []


def test_a_file_that_changed_or_went_is_named_with_the_way_out(index):
    wheel = locked(index.add("numpy", "2.0"))
    path = index.add("numpy", "2.0", ["changed"])
    with pytest.raises(OutsideTrouble, match="another hash"):
        locate_wheels([wheel], cell("12.8"))
    path.unlink()
    with pytest.raises(OutsideTrouble, match=rf"(?s){path.name} is no longer.*lock --upgrade"):
        locate_wheels([wheel], cell("12.8"))


def test_a_missing_find_links_folder_is_bad_input(index):
    with pytest.raises(BadInput, match="does not exist"):
        fetched(index.add("numpy", "2.0"), find_links=["absent"])


@pytest.mark.parametrize("way", ["netrc", "host variables", "extra index"])
def test_an_added_index_gets_its_login_and_no_other_server_does(
    index, home, tmp_path, monkeypatch, way
):
    with Index(tmp_path / "private") as private:
        private.login = "me:s3cret"
        path = private.add("acme", "1.0")
        with pytest.raises(OutsideTrouble, match="401"):
            fetched(path, indexes=[private.url])
        if way == "netrc":
            (home / ".netrc").touch(0o600)
            (home / ".netrc").write_text("machine 127.0.0.1 login me password s3cret")
        elif way == "host variables":
            monkeypatch.setenv("UV_INDEX_127_0_0_1_USERNAME", "me")
            monkeypatch.setenv("UV_INDEX_127_0_0_1_PASSWORD", "s3cret")
        else:
            monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url.replace("//", "//me:s3cret@"))
        assert fetched(path, indexes=[private.url]) == path.read_bytes()
        public = locate_wheels(
            [locked(index.add("numpy", "2.0"))], cell("12.8", indexes=[private.url])
        )
    assert "s3cret" not in str(public)


@pytest.mark.parametrize(("key", "path"), [("indexes", "simple"), ("find_links", "links/")])
def test_a_login_may_name_variables(index, tmp_path, monkeypatch, key, path):
    with Index(tmp_path / "private") as private:
        private.login = "me:s3/cr@t #%41"
        wheel = private.add("acme", "1.0")
        source = {key: [f"{private.root}/{path}".replace("//", "//me:${ACME_TOKEN}@")]}
        with pytest.raises(OutsideTrouble, match="needs the variable ACME_TOKEN"):
            fetched(wheel, **source)
        monkeypatch.setenv("ACME_TOKEN", "s3/cr@t #%41")
        assert fetched(wheel, **source) == wheel.read_bytes()
        private.login = "me:rotated"
        with pytest.raises(OutsideTrouble, match="did not accept the login") as raised:
            fetched(wheel, **source)
    assert "s3" not in str(raised.value)


def test_pytorchs_index_may_be_added_though_it_forbids_what_it_lacks(index):
    with IndexClient() as opened:
        assert opened.links(Source(f"{index.root}/whl/cu118"), "flax", AMD64) == []


def test_a_wrong_password_is_not_shown(index, monkeypatch):
    index.login = "me:right"
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url.replace("//", "//me:wrong@"))
    with pytest.raises(OutsideTrouble, match="401") as raised:
        fetched(index.add("numpy", "2.0"))
    assert "wrong" not in str(raised.value)


def test_a_server_that_is_gone_is_trouble(tmp_path, waits):
    with Index(tmp_path / "gone") as gone:
        pass
    with IndexClient() as sources, pytest.raises(OutsideTrouble, match="Cannot reach"):
        sources.links(Source(gone.url), "numpy", AMD64)


def test_pips_proxy_is_used(index, tmp_path, monkeypatch):
    with Index(tmp_path / "proxy") as proxy:
        monkeypatch.setenv("PIP_PROXY", proxy.root)
        with http_client() as client:
            client.get(index.url)
    assert (proxy.requests, index.requests) == ([index.url], [])


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_a_private_ca_is_trusted_only_when_named(home, tmp_path, monkeypatch):
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=test"
    command = ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("ca.pem", "key.pem")
    with Index(tmp_path / "secure", tls) as secure:
        monkeypatch.setenv("PIP_INDEX_URL", secure.url)
        path = secure.add("numpy", "2.0")
        with pytest.raises(OutsideTrouble, match="private CA"):
            fetched(path)
        monkeypatch.setenv("PIP_CERT", str(home / "ca.pem"))
        assert fetched(path) == path.read_bytes()


def test_metadata_and_size_cost_a_fraction_of_a_wheel_and_are_kept(index):
    index.metadata_files = index.json = False
    path = index.add("big", "1.0", ["numpy>=2"], files={"blob": os.urandom(5_000_000)})
    for _ in range(2):
        index.requests.clear()
        with IndexClient() as sources:
            (link,) = sources.links(Source(index.url), "big", AMD64)
            assert "Requires-Dist: numpy>=2" in sources.metadata(link)
            assert sources.hash_and_size(link) == (sha256_of(path), path.stat().st_size)
    assert index.bytes_sent < 1_000_000
    assert index.requests == ["/simple/big/"]


def test_listings_are_kept_without_their_login_until_refreshed(index, home, monkeypatch):
    monkeypatch.setattr(client_module, "is_on_this_machine", lambda url: False)
    source = replace(Source(index.url), url=index.url.replace("//", "//me:s3cret@"))

    def count(refresh):
        with IndexClient(refresh) as sources:
            return len(sources.links(source, "numpy", AMD64))

    index.add("numpy", "1.0")
    assert count(refresh=False) == 1
    index.add("numpy", "2.0")
    assert (count(refresh=False), count(refresh=True)) == (1, 2)
    stored = [file.read_text() for file in (home / "cache").rglob("*") if file.is_file()]
    assert stored and not any("s3cret" in text for text in stored)


def test_a_source_archives_requirements_are_read_without_running_it(home):
    record = home / "jax-0.4.13/jax.egg-info"
    record.mkdir(parents=True)
    (record / "PKG-INFO").write_text("Metadata-Version: 2.1\nName: jax\nVersion: 0.4.13\n")
    (record / "requires.txt").write_text("numpy>=1.21\n\n[cuda11_pip]\nnvidia-cudnn-cu11>=8.8\n")
    archive = home / "jax-0.4.13.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        tar.add("jax-0.4.13")
    with IndexClient() as sources:
        metadata = sources.metadata(Link(archive.name, archive.as_uri()))
    assert "Requires-Dist: numpy>=1.21\n" in metadata
    assert 'nvidia-cudnn-cu11>=8.8; extra == "cuda11_pip"' in metadata
