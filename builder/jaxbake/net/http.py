"""One HTTP client for every download, and one way to tell its failures."""

import base64
import netrc
import os
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.net.addresses import redact
from jaxbake.net.settings import NetworkSettings, network_settings

if TYPE_CHECKING:
    import httpx

_CONNECT_TIMEOUT = 8.0
_RETRY_PAUSES = (0.3, 1.0)
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


def http_client() -> "httpx.Client":
    """A client with the user's CAs, proxies, netrc and timeout, which follows redirects."""
    import httpx

    settings = network_settings()
    try:
        return httpx.Client(
            verify=_trust(settings),
            proxy=settings.proxy,
            mounts={
                f"https://{host}": httpx.HTTPTransport(verify=False, proxy=settings.proxy)
                for host in settings.insecure_hosts
            },
            timeout=httpx.Timeout(
                settings.timeout, connect=min(settings.timeout, _CONNECT_TIMEOUT), pool=None
            ),
            follow_redirects=True,
            headers={"User-Agent": "jaxbake"},
            event_hooks={"request": [_netrc_login()]},
        )
    except (ValueError, ImportError, httpx.InvalidURL) as error:
        raise BadInput(
            f"Your proxy setting cannot be used: {redact(str(error))}",
            "Give an http:// or https:// address in HTTPS_PROXY, ALL_PROXY or pip's `proxy`.",
        ) from None


@contextmanager
def opened(
    client: "httpx.Client", url: str, headers: Mapping[str, str] | None = None
) -> Iterator["httpx.Response"]:
    """Stream a GET, trying again briefly after a hiccup. The caller judges the status."""
    import httpx

    try:
        for pause in (*_RETRY_PAUSES, None):
            try:
                request = client.build_request("GET", url, headers=headers)
                response = client.send(request, stream=True)
            except (httpx.NetworkError, httpx.RemoteProtocolError):
                if pause is None:
                    raise
            else:
                if pause is None or response.status_code not in PASSING_STATUSES:
                    break
                response.close()
            time.sleep(pause)
        try:
            yield response
        finally:
            response.close()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise unreachable(url, str(error) or type(error).__name__) from None


def unreachable(url: str, reason: str) -> OutsideTrouble:
    way_out = "Check the network, and the index and proxy in your pip, uv or conda settings."
    if "certificate" in reason.lower():
        way_out = "Behind a private CA, name its bundle in SSL_CERT_FILE or PIP_CERT."
    return OutsideTrouble(redact(f"Cannot reach {url} ({reason})."), way_out)


def require_success(response: "httpx.Response", url: str) -> None:
    if response.is_success:
        return
    way_out = "Try again later, or name another mirror in your pip, uv or conda settings."
    if response.status_code in (401, 403, 407):
        way_out = "Give its credentials in ~/.netrc, or in your pip, uv or conda settings."
        if "Authorization" in response.request.headers and response.status_code != 407:
            way_out = "It did not accept the login that was sent. Check those credentials."
    answer = f"{response.status_code} {response.reason_phrase}".strip()
    raise OutsideTrouble(redact(f"{url} answered {answer}."), way_out)


def netrc_logins() -> Callable[[str], tuple[str, str] | None]:
    """A look-up from host to user and password."""
    try:
        logins = netrc.netrc(os.environ.get("NETRC"))
    except (OSError, netrc.NetrcParseError):  # pip passes over a damaged file too
        return lambda host: None
    return lambda host: (found[0], found[2]) if (found := logins.authenticators(host)) else None


def _netrc_login() -> Callable[["httpx.Request"], None]:
    logins = netrc_logins()

    # A hook, unlike `auth`, runs for each redirect and yields to a login in the address.
    def log_in(request: "httpx.Request") -> None:
        if "Authorization" not in request.headers and (login := logins(request.url.host)):
            token = base64.b64encode(":".join(login).encode()).decode()
            request.headers["Authorization"] = f"Basic {token}"

    return log_in


def _trust(settings: NetworkSettings) -> ssl.SSLContext:
    import certifi

    context = ssl.create_default_context()
    path = None
    try:
        if not settings.certificates:
            context.load_verify_locations(certifi.where())
        for path in settings.certificates:
            context.load_verify_locations(*((None, path) if path.is_dir() else (path,)))
        if path := settings.client_certificate:
            context.load_cert_chain(path)
    except OSError as error:
        raise BadInput(
            f"The certificate file {path} cannot be read: {error.strerror or error}.",
            "Mend SSL_CERT_FILE, REQUESTS_CA_BUNDLE, or `cert` in your pip settings.",
        ) from None
    return context
