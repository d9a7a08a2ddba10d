import pytest

from jaxbake.errors import BadInput
from jaxbake.net.http import http_client
from jaxbake.net.settings import network_settings


def test_a_damaged_file_is_named_without_its_content(home):
    (home / ".condarc").write_text("channel_alias: [https://me:secret@mirror.test")
    with pytest.raises(BadInput, match=r"\.condarc") as raised:
        network_settings()
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("PIP_CERT", "absent.pem", "absent.pem"),
        ("PIP_TIMEOUT", "soon", "not a number"),
        ("HTTPS_PROXY", "gopher://proxy.test", "proxy"),
    ],
)
def test_a_bad_setting_is_bad_input(monkeypatch, name, value, complaint):
    monkeypatch.setenv(name, value)
    with pytest.raises(BadInput, match=complaint):
        http_client()
