"""An index on loopback that shows uv only the files that the finder chose.

uv thus never sees a credential, another platform's wheel or a network error, which it would report
as a conflict. All cells also share one cache of metadata, whatever headers a mirror sends.
"""

import json
import secrets
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import quote, unquote

from jaxbake.resolve.wheels.dates import Cutoff
from jaxbake.resolve.wheels.file_names import wheel_name_of
from jaxbake.resolve.wheels.finder import Finder, WheelTarget


@dataclass
class Endpoint:
    """The index of one target, and what went wrong while serving it."""

    url: str
    target: WheelTarget
    cutoff: Cutoff
    failures: list[Exception] = field(default_factory=list)


class IndexProxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, finder: Finder) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self._finder = finder
        self._by_token: dict[str, Endpoint] = {}
        self._by_target: dict[tuple[WheelTarget, Cutoff], Endpoint] = {}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_bind(self) -> None:
        # HTTPServer would look up the host's name, which stalls without DNS.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def endpoint(self, target: WheelTarget, cutoff: Cutoff) -> Endpoint:
        token = secrets.token_hex(12)  # other users of this machine must not read private indexes
        fresh = Endpoint(f"http://127.0.0.1:{self.server_port}/{token}", target, cutoff)
        self._by_token[token] = fresh
        return self._by_target.setdefault((target, cutoff), fresh)

    def answer(self, path: str) -> tuple[int, bytes]:
        token, package, file = [*unquote(path).strip("/").split("/"), "", ""][:3]
        endpoint = self._by_token.get(token)
        if not endpoint:
            return 404, b""
        try:
            dists = self._finder.find(endpoint.target, package).values()
            links = [dist.link for dist in dists if endpoint.cutoff.shows(dist)]
            for link in links if file else ():
                if file == f"{wheel_name_of(link.file)}.metadata":
                    return 200, self._finder.client.metadata(link).encode()
        except Exception as error:
            endpoint.failures.append(error)
            return 400, b""  # uv neither retries this nor takes it for a missing package
        if file or not links:
            return 404, b""
        rows = [
            {
                "filename": wheel_name_of(link.file),
                "url": quote(wheel_name_of(link.file)),
                "hashes": {},
                "core-metadata": True,
                "yanked": link.yanked,
            }
            for link in links
        ]
        return 200, json.dumps({"name": package, "files": rows}).encode()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Stay quiet: uv drops the connections of prefetches that it no longer needs."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    server: IndexProxy

    def do_GET(self) -> None:
        status, body = self.server.answer(self.path)
        self.send_response_only(status)
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "max-age=86400" if status == 200 else "no-store")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
