"""A loopback apt mirror of made-up packages, which also serves as a proxy to itself."""

import base64
import hashlib
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


def archive_files(folder, suite, packages):
    """Path -> content. Each package installs /usr/share/NAME."""
    files, index = {}, ""
    for name in packages:
        control = f"Package: {name}\nVersion: 0.1\nArchitecture: all\nDescription: made up\n"
        (folder / name / "DEBIAN").mkdir(parents=True, mode=0o755)
        (folder / name / "DEBIAN/control").write_text(control + "Maintainer: tests\n")
        (folder / name / "usr/share").mkdir(parents=True)
        (folder / name / "usr/share" / name).write_text("installed\n")
        subprocess.run(["dpkg-deb", "-Zgzip", "-b", folder / name], check=True, capture_output=True)
        deb = files[f"/pool/{name}.deb"] = (folder / f"{name}.deb").read_bytes()
        index += f"{control}Filename: pool/{name}.deb\nSize: {len(deb)}\n"
        index += f"SHA256: {hashlib.sha256(deb).hexdigest()}\n\n"
    return files | {f"/dists/{suite}/main/binary-amd64/Packages": index.encode()}


@contextmanager
def serving(files, login, certificate=None):
    """Yields the port. `login` is needed, as that of the site or of the proxy."""
    expected = "Basic " + base64.b64encode(login.encode()).decode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            header = "Authorization" if self.path.startswith("/") else "Proxy-Authorization"
            content = files.get(urlsplit(self.path).path)
            status = 401 if self.headers[header] != expected else 200 if content else 404
            self.send_response(status)
            self.send_header("Content-Length", str(len(content) if status == 200 else 0))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(content if status == 200 else b"")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            certificate.configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
