"""When a registry may be reached without TLS."""

import httpx
import pytest

from jaxbake.oci.registry.transport import Transport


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
