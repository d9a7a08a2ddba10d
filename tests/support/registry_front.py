"""Servers on loopback that stand before a real registry: a faulty proxy, and a token service."""

import base64
import http.client
import json
import socket
import ssl
import threading
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import trustme
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from support.registry import PASSWORD, USER

REFRESH_TOKEN = "test-refresh-token"


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    time: float = field(default_factory=time.monotonic)
    body: bytes = b""

    @property
    def query(self):
        return parse_qs(urlsplit(self.path).query)

    @property
    def is_upload(self):
        return self.method == "PUT" and "/blobs/uploads/" in self.path


@dataclass
class Server:
    """`answer` gives (status, headers, body), or None to hang up. `cuts` picks requests to cut."""

    answer: object
    cuts: object = None
    host: str = ""
    requests: list = field(default_factory=list)


@contextmanager
def serving(answer, address="127.0.0.1"):
    server = Server(answer)

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            if self.rfile.peek(1).startswith(b"\x16"):  # engines try TLS, and expect Go's answer
                self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            else:
                super().handle()

        def respond(self):
            joined = {name: ", ".join(self.headers.get_all(name)) for name in self.headers}
            request = Request(self.command, self.path, joined)
            server.requests.append(request)
            size = int(self.headers.get("Content-Length", 0))
            if server.cuts and server.cuts(request):
                self.rfile.read(size // 2)
                self.connection.shutdown(socket.SHUT_RDWR)
                return
            request.body = self.rfile.read(size)
            if answered := server.answer(request):
                status, headers, body = answered
                self.send_response(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((address, 0), Handler) as listener:
        listener.handle_error = lambda *_: None  # clients hang up too
        server.host = f"{address}:{listener.server_port}"
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            listener.shutdown()


def forward(registry, request, **headers):
    connection = http.client.HTTPConnection(registry.host)
    try:
        connection.request(request.method, request.path, request.body, request.headers | headers)
        response = connection.getresponse()
        kept = {k: v for k, v in response.getheaders() if k != "Transfer-Encoding"}
        return response.status, kept, response.read()
    finally:
        connection.close()


def proxy_to(registry, meddle=lambda request: None):
    """Passes on every request that `meddle` does not answer itself."""
    return serving(lambda request: meddle(request) or forward(registry, request))


def paged(registry, breaks_off=False):
    """Debian's registry sends all tags at once; most others send pages."""

    def page(request):
        if "/tags/list" not in request.path:
            return None
        if breaks_off and "last" in request.query:
            return 404, {}, b""
        last = request.query.get("last", [""])[0]
        tags = sorted(t for t in json.loads(forward(registry, request)[2])["tags"] if t > last)
        link = (
            {"Link": f'<{urlsplit(request.path).path}?last={tags[1]}>; rel="next"'}
            if tags[2:]
            else {}
        )
        return 200, link, json.dumps({"tags": tags[:2]}).encode()

    return proxy_to(registry, page)


class TokenService:
    """Issues the JWTs of Docker's token authentication. Anyone may pull; pushing takes a login."""

    def __init__(self):
        self.authority = trustme.CA()
        self._signer = self.authority.issue_cert("tokens.test")
        self.lifetime = 300  # as it is announced
        self.expired_tokens = 0  # so many more are issued past their real end
        self.unreadable = set()

    def __call__(self, request):
        form = parse_qs(request.body.decode()) or request.query
        login = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        given = request.headers.get("Authorization") or form.get("refresh_token", [None])[0]
        if given not in (None, login, REFRESH_TOKEN):
            return 401, {}, b""
        access = []
        for scope in " ".join(form.get("scope", [])).split():
            kind, name, actions = scope.split(":")
            allowed = actions.split(",") if given else ["pull"]
            if name not in self.unreadable:
                access.append({"type": kind, "name": name, "actions": allowed})
        key = "access_token" if request.method == "POST" else "token"
        return 200, {}, json.dumps({key: self._token(access), "expires_in": self.lifetime}).encode()

    def _token(self, access):
        now = int(time.time()) - (3600 if self.expired_tokens > 0 else 0)
        self.expired_tokens -= 1
        certificate = ssl.PEM_cert_to_DER_cert(self._signer.cert_chain_pems[0].bytes().decode())
        header = {"typ": "JWT", "alg": "ES256", "x5c": [base64.b64encode(certificate).decode()]}
        claims = {"iss": "tests", "aud": "registry", "sub": USER, "jti": uuid.uuid4().hex}
        claims |= {"nbf": now, "iat": now, "exp": now + 300, "access": access}
        signed = b".".join(_unpadded(json.dumps(part).encode()) for part in (header, claims))
        key = serialization.load_pem_private_key(self._signer.private_key_pem.bytes(), None)
        r, s = utils.decode_dss_signature(key.sign(signed, ec.ECDSA(hashes.SHA256())))
        return (signed + b"." + _unpadded(r.to_bytes(32) + s.to_bytes(32))).decode()


def _unpadded(content):
    return base64.urlsafe_b64encode(content).rstrip(b"=")
