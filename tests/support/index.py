"""A package index on loopback that serves a folder of wheels.

Beside `/simple/` it has the layouts of JAX's release page and of PyTorch's own indexes, which
serve the wheels whose local version (`+cuda11.cudnn86`, `+cu118`) belongs there.
"""

import base64
import hashlib
import html
import json
import mmap
import re
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote

from packaging.utils import canonicalize_name

from support.wheels import make_wheel


def _instead(kind, page):
    headers = {"Content-Type": kind, "Content-Length": len(page), "Content-Range": None}
    return lambda status, body: (200, page, headers)


_NOTICE = b'<html><body><h1>Back soon</h1><a href="/status/">Status</a></body></html>'
FAULTS = {
    "maintenance page": _instead("text/html", _NOTICE),
    "maintenance text": _instead("text/plain", b"Down for maintenance"),
    "maintenance JSON": _instead("application/json", b'{"status": "maintenance"}'),
    "empty": _instead("text/html", b""),
    "cut": lambda status, body: (status, body[: len(body) // 2], {}),
    "cut, no length": lambda status, body: (
        status,
        body[: len(body) // 2],
        {"Content-Length": None},
    ),
}


class Index:
    """Use it in a `with` block. The attributes switch its traits at any time."""

    def __init__(self, folder: Path, tls=None):
        self.folder = folder
        self.json = True  # else HTML, which has no sizes
        self.hashes = True
        self.metadata_files = True
        self.ranges = True
        self.login: str | None = None  # "user:password"
        self.status: int | None = None  # the answer to every request
        self.yanked: set[str] = set()  # file names
        self.uploaded = lambda file: None  # the day of a file's upload, by its name
        self.spoil = lambda path: None  # names one of FAULTS for an answer that would be good
        self.headers: dict[str, str] = {}  # added to every answer
        self.requests: list[str] = []
        self.bytes_sent = 0
        folder.mkdir(parents=True, exist_ok=True)
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.index = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.root = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.root}/simple"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add(self, name, version, requires=(), **options) -> Path:
        return make_wheel(self.folder, name, version, requires, **options)

    @property
    def environment(self) -> dict[str, str]:
        """The variables that make this jaxbake's only source of wheels."""
        return {"UV_DEFAULT_INDEX": self.url, "PIP_INDEX_URL": self.url, **self.publishers}

    @property
    def publishers(self) -> dict[str, str]:
        return {
            "JAXBAKE_JAX_RELEASES": f"{self.root}/jax-releases/jax_cuda_releases.html",
            "JAXBAKE_TORCH_INDEX": f"{self.root}/whl",
        }

    def answer(self, path: str) -> tuple[str, bytes] | None:
        if match := re.fullmatch(r"/simple/([^/]+)/", path):
            return self._project(match[1])
        if path == "/jax-releases/jax_cuda_releases.html":
            wheels = self.folder.glob("jaxlib-*+cuda*")
            names = [f"{re.search(r'cuda[0-9]+', w.name)[0]}/{w.name}" for w in wheels]
            links = [f'<a href="{self.root}/jax-releases/{n}">{n}</a><br>' for n in names]
            return "text/html", "\n".join(["<html><body>", *links, "</body></html>"]).encode()
        if match := re.fullmatch(r"/whl/(\w+)/([^/]+)/", path):
            wheels = self.folder.glob(f"{match[2]}-*+{match[1]}-*")
            return self._page(list(wheels), f"/whl/{match[1]}")
        if path == "/links/":
            return self._page(sorted(self.folder.iterdir()), "/files")
        file = self.folder / path.rpartition("/")[2].removesuffix(".metadata")
        if not file.is_file():
            return None
        if not path.endswith(".metadata"):
            return "application/octet-stream", _content(file)
        has_side_file = self.metadata_files and not path.startswith("/jax-releases/")
        return ("text/plain", _metadata(file)) if has_side_file else None

    def _project(self, name):
        files = [
            file
            for file in sorted(self.folder.iterdir())
            if canonicalize_name(file.name.partition("-")[0]) == name
            if not re.search(r"\+(cu|cpu)", file.name)
        ]
        if not (files and self.json):
            return self._page(files, "../../files")
        rows = [
            {
                "filename": file.name,
                "url": f"../../files/{quote(file.name)}",
                "hashes": {"sha256": _sha256(file)} if self.hashes else {},
                "size": file.stat().st_size,
                "requires-python": _requires_python(file),
                "yanked": file.name in self.yanked,
                **(
                    {"upload-time": f"{day}T23:59:59Z"} if (day := self.uploaded(file.name)) else {}
                ),
            }
            for file in files
        ]
        page = {"meta": {"api-version": "1.1"}, "name": name, "files": rows}
        return "application/vnd.pypi.simple.v1+json", json.dumps(page).encode()

    def _page(self, files, under):
        links = []
        for file in files:
            fragment = f"#sha256={_sha256(file)}" if self.hashes else ""
            traits = ' data-yanked=""' if file.name in self.yanked else ""
            if day := self.uploaded(file.name):
                traits += f' data-upload-time="{day}T23:59:59Z"'
            if python := _requires_python(file):
                traits += f' data-requires-python="{html.escape(python)}"'
            links.append(f'<a href="{under}/{quote(file.name)}{fragment}"{traits}>{file.name}</a>')
        return ("text/html", "\n".join(links).encode()) if links else None


def _content(file):
    """Mapped, since a range of a wheel of gigabytes is asked for many times."""
    if file.stat().st_size < 1 << 24:
        return file.read_bytes()
    with file.open("rb") as stream:
        return mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)


def _sha256(file):
    return hashlib.sha256(_content(file)).hexdigest()


def _metadata(file):
    if not zipfile.is_zipfile(file):
        return b""
    with zipfile.ZipFile(file) as wheel:
        return wheel.read(next(n for n in wheel.namelist() if n.endswith(".dist-info/METADATA")))


def _requires_python(file):
    match = re.search(r"^Requires-Python: (.+)$", _metadata(file).decode(), re.MULTILINE)
    return match[1] if match else None


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Clients hang up early on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index = self.server.index
        path = unquote(self.path.removeprefix(index.root))
        index.requests.append(path)
        login = index.login and f"Basic {base64.b64encode(index.login.encode()).decode()}"
        if index.status:
            return self._send(index.status)
        if login and self.headers["Authorization"] != login:
            return self._send(401)
        answer = index.answer(path)
        if not answer:
            return self._send(403 if path.startswith("/whl/") else 404)
        kind, body = answer
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if not (span and index.ranges):
            return self._send(200, body, {"Content-Type": kind})
        start, end = int(span[1]), min(int(span[2]), len(body) - 1)
        headers = {"Content-Range": f"bytes {start}-{end}/{len(body)}"}
        return self._send(206, body[start : end + 1], headers)

    def _send(self, status, body=b"", headers=None):
        index = self.server.index
        headers = {"Content-Length": len(body), **index.headers, **(headers or {})}
        if status in (200, 206) and (fault := index.spoil(unquote(self.path))):
            status, body, changed = FAULTS[fault](status, body)
            headers |= changed
        index.bytes_sent += len(body)
        self.send_response(status)
        for key, value in headers.items():
            if value is not None:
                self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
