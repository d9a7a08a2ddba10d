"""Rules about registries that are tested without contacting any."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx
import pytest

from jaxbake.oci.registry.failures import seconds_asked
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


def test_retry_after_is_seconds_or_a_date():
    soon = format_datetime(datetime.now(UTC) + timedelta(seconds=100), usegmt=True)
    assert seconds_asked(soon) == pytest.approx(100, abs=30)
    assert [seconds_asked(text) for text in ("7", "", "soon", "-1")] == [7, 0, 0, 0]
