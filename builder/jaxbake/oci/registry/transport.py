"""One HTTP exchange with a registry: TLS, redirects, and which failures are transient."""

import ipaddress
import os
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import httpx

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.net.config_files import docker_folder
from jaxbake.net.http import proxy_errors, reason_of, tls_context
from jaxbake.net.retry import TransientFailure
from jaxbake.net.transfer import CONTENT_STATUSES
from jaxbake.places import home

PLAIN_HTTP_VARIABLE = "JAXBAKE_PLAIN_HTTP"
REDIRECTS = (301, 302, 303, 307, 308)
_TIMEOUT = httpx.Timeout(60, connect=10, pool=None)
# A registry may take minutes to hash and store a layer before it answers.
_UPLOAD_TIMEOUT = httpx.Timeout(60, connect=10, read=900, pool=None)
_LARGEST_ANSWER = 32 << 20
_MOST_REDIRECTS = 10

Body = bytes | Callable[[], Iterator[bytes]]  # a function gives a stream anew for each attempt


@dataclass(frozen=True)
class Call:
    method: str
    url: httpx.URL
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    body: Body | None = field(default=None, repr=False)
    # Takes the status and the stream of an answer that is too large to be held in memory.
    receive: Callable[[int, Iterator[bytes]], None] | None = None
    may_leave: bool = True  # whether a redirect to another origin is followed


@dataclass(frozen=True)
class Answer:
    status: int
    headers: httpx.Headers
    body: bytes
    url: httpx.URL  # after redirects
    next_page: str | None


class Refused(OutsideTrouble):
    """Asking again would change nothing."""

    def __init__(self, cause: str, way_out: str = "", status: int | None = None) -> None:
        super().__init__(cause, way_out)
        self.status = status  # of the registry's answer, if that was the refusal


class Withheld(Refused):
    """The manifest exists, but a policy of the registry forbids reading it."""


class NoTls(TransientFailure):
    """The handshake failed, and not over a certificate."""


def same_origin(one: httpx.URL, other: httpx.URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Transport:
    def __init__(self, host: str) -> None:
        try:
            self.secure_url = httpx.URL(f"https://{host}/v2/")
        except httpx.InvalidURL as error:
            raise BadInput(f"`{host}` is not a registry's address: {error}.") from None
        if (self.secure_url.port or 0) > 65535:
            raise BadInput(f"`{host}` is not a registry's address: no port is over 65535.")
        self.host = host
        self._clients: dict[tuple[str, bytes], httpx.Client] = {}
        self._opening = threading.Lock()

    def may_be_plain(self, url: httpx.URL) -> bool:
        asked = os.environ.get(PLAIN_HTTP_VARIABLE, "").lower().replace(",", " ").split()
        on_this_machine = is_loopback(url.host) and is_loopback(self.secure_url.host)
        return on_this_machine or url.netloc.decode() in asked

    def find_root(self) -> httpx.URL:
        """Plain HTTP only where it is allowed and there is no TLS, never over a bad certificate."""
        plain_url = httpx.URL(f"http://{self.host}/v2/")
        if self.may_be_plain(plain_url):
            try:  # with the client that trusts no one, since loading the CAs is slow
                self._client(plain_url).get(self.secure_url, timeout=_TIMEOUT)
            except httpx.HTTPError as error:
                failure = _connection_failure(self.host, error)
                if isinstance(failure, TransientFailure):
                    # Where no port is named, plain HTTP has another one.
                    if isinstance(failure, NoTls) or not (plain_url.port and self.secure_url.port):
                        return plain_url
                    raise failure from None
        return self.secure_url

    def send(self, call: Call) -> Answer:
        """Follow redirects. Another origin gets no Authorization."""
        for _ in range(_MOST_REDIRECTS):
            answer = self._exchange(call)
            reads = call.method in ("GET", "HEAD")
            if answer.status not in (REDIRECTS if reads else (307, 308)):
                return answer
            target = linked(answer, answer.headers.get("Location"))
            if not same_origin(target, call.url):
                if not call.may_leave:
                    return answer
                kept = {k: v for k, v in call.headers.items() if k != "Authorization"}
                call = replace(call, headers=kept)
            call = replace(call, url=target)
        raise OutsideTrouble(
            f"{self.host} redirects without end.", "Check the proxy in front of the registry."
        )

    def close(self) -> None:
        for client in list(self._clients.values()):
            client.close()

    def _exchange(self, call: Call) -> Answer:
        place = call.url.netloc.decode()
        if call.url.scheme != "https" and not self.may_be_plain(call.url):
            raise Refused(
                f"{self.host} points to {place} over plain HTTP, which anyone on the way can read.",
                f"If you trust that network, set {PLAIN_HTTP_VARIABLE}={place}.",
            )
        # Built by hand, so that no cookie goes along: some registries then demand a CSRF token.
        request = httpx.Request(
            call.method,
            call.url,
            headers={"User-Agent": "jaxbake", "Accept-Encoding": "identity", **call.headers},
            content=call.body() if callable(call.body) else call.body,
            extensions={
                "timeout": (_UPLOAD_TIMEOUT if callable(call.body) else _TIMEOUT).as_dict()
            },
        )
        try:
            with closing(self._client(call.url).send(request, stream=True)) as response:
                if call.receive and response.status_code in CONTENT_STATUSES:
                    call.receive(response.status_code, response.iter_bytes())
                    return Answer(response.status_code, response.headers, b"", call.url, None)
                body = _read(response, place)
        except httpx.HTTPError as error:
            raise _connection_failure(place, error) from None
        next_page = response.links.get("next", {}).get("url")
        return Answer(response.status_code, response.headers, body, call.url, next_page)

    def _client(self, url: httpx.URL) -> httpx.Client:
        origin = (url.scheme, url.netloc)
        with self._opening:
            if origin not in self._clients:
                if url.scheme == "https":
                    context = self._trust(same_origin(url, self.secure_url))
                else:
                    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
                with proxy_errors("HTTPS_PROXY or ALL_PROXY"):
                    client = httpx.Client(verify=context, trust_env=not is_loopback(url.host))
                self._clients[origin] = client
            return self._clients[origin]

    def _trust(self, with_client_certificate: bool) -> ssl.SSLContext:
        """Adds the certificates that Docker keeps for this registry."""
        roots = Path("/etc/docker"), home() / ".config/docker", docker_folder()
        files = [file for root in roots for file in (root / "certs.d" / self.host).glob("*")]
        own = [(file, file.with_suffix(".key")) for file in files if file.suffix == ".cert"]
        authorities = [file for file in files if file.suffix == ".crt"]
        return tls_context(authorities, own if with_client_certificate else ())


def linked(answer: Answer, link: str | None) -> httpx.URL:
    """The address in a Location or Link header, which may be relative."""
    try:
        if link and (url := answer.url.join(link)).scheme in ("http", "https") and url.host:
            return url.copy_with(username=None, password=None)
    except (httpx.InvalidURL, ValueError):
        pass
    raise Refused(
        f"{answer.url.netloc.decode()} answered {answer.status} with no usable address.",
        "Check the proxy in front of the registry.",
    )


def _read(response: httpx.Response, place: str) -> bytes:
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > _LARGEST_ANSWER:
            raise Refused(f"{place} sent over {_LARGEST_ANSWER >> 20} MB where a document belongs.")
    return bytes(body)


def _connection_failure(place: str, error: httpx.HTTPError) -> OutsideTrouble:
    reason = reason_of(error)
    if "CERTIFICATE" in reason:
        return Refused(
            f"The TLS connection to {place} was refused over a certificate: {reason}",
            f"Put a private CA's in /etc/docker/certs.d/{place}/ca.crt, or name it in "
            "SSL_CERT_FILE. A client certificate goes in the same folder.",
        )
    if isinstance(error, httpx.ConnectError) and "SSL" in reason:
        return NoTls(
            f"{place} does not answer in TLS ({reason}).",
            f"If it has none, and you trust the network, set {PLAIN_HTTP_VARIABLE}={place}.",
        )
    return TransientFailure(
        f"jaxbake could not reach the registry at {place} ({reason}).",
        "Check its name, the network and HTTPS_PROXY, and try again: what was sent is kept.",
    )
