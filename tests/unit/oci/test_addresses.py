"""Rules about registries that are tested without contacting any."""

import base64
import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx
import pytest

from jaxbake.errors import BadInput
from jaxbake.oci.registry.failures import seconds_asked
from jaxbake.oci.registry.logins import Login, find_login
from jaxbake.oci.registry.names import split_reference, split_repository
from jaxbake.oci.registry.transport import Transport

DIGEST = "sha256:" + "a" * 64


@pytest.mark.parametrize(
    ("repository", "parts"),
    [
        ("team/jax", ("docker.io", "team/jax")),
        ("index.docker.io/jax", ("docker.io", "library/jax")),
        ("localhost/jax", ("localhost", "jax")),
        ("store:5000/a/b", ("store:5000", "a/b")),
        ("[::1]:5000/jax", ("[::1]:5000", "jax")),
    ],
)
def test_a_repository_names_its_registry_as_it_does_for_docker(repository, parts):
    assert split_repository(repository) == parts


def test_a_digest_outranks_a_tag_and_a_port_is_neither():
    assert split_reference(f"docker://store:5000/jax:tag@{DIGEST}") == ("store:5000/jax", DIGEST)
    with pytest.raises(BadInput, match="no tag"):
        split_reference("store:5000/jax")


@pytest.mark.parametrize(
    ("registry", "url", "allowed"),
    [
        ("localhost:5000", "http://127.0.0.1:6000", True),
        ("localhost:5000", "http://tokens.test", False),
        ("store.test", "http://127.0.0.1:6000", False),
        ("127.0.0.1.test", "http://127.0.0.1.test", False),
        ("asked.test:5000", "http://asked.test:5000", True),
        ("asked.test:5000", "http://asked.test:6000", False),
    ],
)
def test_where_plain_http_is_allowed(monkeypatch, registry, url, allowed):
    monkeypatch.setenv("JAXBAKE_PLAIN_HTTP", "other.test, asked.test:5000")
    assert Transport(registry).may_be_plain(httpx.URL(url)) is allowed


@pytest.mark.parametrize(
    ("failure", "scheme"), [("Connection refused", "http"), ("CERTIFICATE_VERIFY_FAILED", "https")]
)
def test_a_host_with_no_port_may_have_only_port_80(monkeypatch, failure, scheme):
    def fail(request):
        raise httpx.ConnectError(failure)

    with httpx.Client(transport=httpx.MockTransport(fail)) as client:
        monkeypatch.setattr(Transport, "_client", lambda *_: client)
        assert Transport("localhost").find_root() == f"{scheme}://localhost/v2/"


def test_a_login_is_found_for_its_own_registry_alone(monkeypatch, tmp_path):
    def entries(host, text):
        return json.dumps({"auths": {host: {"auth": base64.b64encode(text).decode()}}})

    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(tmp_path / "auth.json"))
    (tmp_path / "config.json").write_text(entries("https://index.docker.io/v1/", b"me:a:secret"))
    (tmp_path / "auth.json").write_text(entries("store.test:5000", b"you:other"))
    assert find_login("docker.io") == Login("me", "a:secret")
    assert find_login("store.test:5000") == Login("you", "other")
    assert find_login("store.test") is None
    assert "secret" not in repr(find_login("docker.io"))
    for damaged in ("{", "[]", entries("store.test", b"no colon")):
        (tmp_path / "config.json").write_text(damaged)
        with pytest.raises(BadInput, match="damaged"):
            find_login("store.test")


def test_retry_after_is_seconds_or_a_date():
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=100), usegmt=True)
    assert seconds_asked(soon) == pytest.approx(100, abs=30)
    assert [seconds_asked(text) for text in ("7", "", "soon", "-1")] == [7, 0, 0, 0]
