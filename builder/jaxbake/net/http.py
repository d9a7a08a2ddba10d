"""HTTP clients that follow the user's settings, and the messages for their failures."""

import base64
import ssl
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.request import getproxies

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.net.addresses import PERCENT_ENCODE, checked, without_login
from jaxbake.net.answers import wrong_answer
from jaxbake.net.config_files import netrc_file
from jaxbake.net.retry import BRIEF, TRANSIENT_STATUSES, TransientFailure, retrying
from jaxbake.net.settings import network_settings
from jaxbake.redaction import as_proxy, remember

if TYPE_CHECKING:
    import httpx

_CONNECT_TIMEOUT = 8.0
_TRY_LATER = "Try again later, or name another mirror in your pip, uv or conda settings."

Result = TypeVar("Result")


def http_client() -> "httpx.Client":
    """A client with the user's CAs, proxies, netrc and timeout, which follows redirects."""
    import httpx

    settings = network_settings()
    own = [(settings.client_certificate, None)] if settings.client_certificate else []
    _check_proxies([settings.proxy] if settings.proxy else getproxies().values())
    with proxy_errors("HTTPS_PROXY, ALL_PROXY or pip's `proxy`"):
        return httpx.Client(
            verify=tls_context(client_certificates=own),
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


@contextmanager
def proxy_errors(settings: str) -> Iterator[None]:
    """Around the making of a client, which is when httpx reads the proxy's address."""
    import httpx

    try:
        yield
    except (ValueError, ImportError, httpx.InvalidURL) as error:
        _check_proxies(getproxies().values())  # httpx's words would quote a part of the password
        raise BadInput(
            f"Your proxy setting cannot be used: {error}",
            f"Give an http:// or https:// address in {settings}.",
        ) from None


def _check_proxies(settings: Iterable[str]) -> None:
    for setting in settings:
        if "@" in setting:
            checked(as_proxy(setting))


def tls_context(
    authorities: Iterable[Path] = (), client_certificates: Iterable[tuple[Path, Path | None]] = ()
) -> ssl.SSLContext:
    """Trusts the system's CAs, the user's and these. A client certificate comes with its key."""
    import certifi

    context = ssl.create_default_context()
    try:
        for path in (*(network_settings().certificates or [Path(certifi.where())]), *authorities):
            context.load_verify_locations(*((None, path) if path.is_dir() else (path,)))
        for path, key in client_certificates:
            # Docker's keys have no password; that of pip's single file is asked for, as pip does.
            context.load_cert_chain(path, key, password="" if key else None)
    except OSError as error:
        raise BadInput(
            f"The certificate file {path} cannot be read: {error.strerror or error}.",
            "Mend or remove it, or the setting that names it: SSL_CERT_FILE, REQUESTS_CA_BUNDLE, "
            "or `cert` in your pip settings.",
        ) from None
    return context


def fetch(
    client: "httpx.Client",
    url: str,
    read: Callable[["httpx.Response"], Result],
    headers: Mapping[str, str] | None = None,
    tries: int = BRIEF,
) -> Result:
    """GET under the retry policy, which also covers `read`: it judges the status and the body."""
    import httpx

    def attempt() -> Result:
        try:
            with client.stream("GET", checked(url), headers=headers) as response:
                if response.status_code in TRANSIENT_STATUSES:
                    raise TransientFailure(_answered(response, url), _TRY_LATER, response.headers)
                try:
                    return read(response)
                except (httpx.NetworkError, httpx.ProtocolError, httpx.DecodingError) as error:
                    raise wrong_answer(url, f"a whole body ({reason_of(error)})") from None
        except (httpx.NetworkError, httpx.RemoteProtocolError) as error:
            raise unreachable(url, reason_of(error)) from None

    try:
        return retrying(attempt, tries, longest_silence=_CONNECT_TIMEOUT)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise unreachable(url, reason_of(error)) from None


def reason_of(error: Exception) -> str:
    """httpx's words for a failure. Its timeouts have none."""
    return str(error) or type(error).__name__


def unreachable(url: str, reason: str) -> OutsideTrouble:
    cause = f"Cannot reach {url} ({reason})."
    if "certificate" in reason.lower():
        return OutsideTrouble(
            cause, "Behind a private CA, name its bundle in SSL_CERT_FILE or PIP_CERT."
        )
    way_out = "Check the network, and the index and proxy in your pip, uv or conda settings."
    may_be_misread = "@" in without_login(url)
    return TransientFailure(cause, f"{way_out} {PERCENT_ENCODE}" if may_be_misread else way_out)


def require_success(response: "httpx.Response", url: str) -> None:
    if response.is_success:
        return
    way_out = _TRY_LATER
    if response.status_code in (401, 403, 407):
        way_out = "Give its credentials in ~/.netrc, or in your pip, uv or conda settings."
        if "Authorization" in response.request.headers and response.status_code != 407:
            way_out = "It did not accept the login that was sent. Check those credentials."
    raise OutsideTrouble(_answered(response, url), way_out)


def _answered(response: "httpx.Response", url: str) -> str:
    answer = f"{response.status_code} {response.reason_phrase}".strip()
    return f"{url} answered {answer}."


def netrc_logins() -> Callable[[str], tuple[str, str] | None]:
    """A look-up from host to user and password."""
    logins = netrc_file()
    for user, _, password in logins.hosts.values():
        remember(password, user)
    return lambda host: (found[0], found[2]) if (found := logins.authenticators(host)) else None


def _netrc_login() -> Callable[["httpx.Request"], None]:
    logins = netrc_logins()

    # A hook, unlike `auth`, runs for each redirect and yields to a login in the address.
    def log_in(request: "httpx.Request") -> None:
        if "Authorization" not in request.headers and (login := logins(request.url.host)):
            token = base64.b64encode(":".join(login).encode()).decode()
            request.headers["Authorization"] = f"Basic {token}"

    return log_in
