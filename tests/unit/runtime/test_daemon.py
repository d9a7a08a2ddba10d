"""Telling a busy Docker daemon from a dead one."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from jaxbake.errors import OutsideTrouble
from jaxbake.runtime.docker import daemon

PATIENCE = 1


class Daemon(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.endswith(self.server.late):
            time.sleep(1.5 * PATIENCE)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"ApiVersion": "1.41", "OSType": "linux"}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Daemon) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(daemon, "_VERSION_SECONDS", PATIENCE)
        yield server
        server.shutdown()


def test_one_that_is_removing_a_large_image_is_waited_for(server):
    server.late = "/info"
    assert daemon.connect().api.api_version == "1.41"


def test_one_that_does_not_tell_its_version_is_given_up(server):
    server.late = "/version"
    with pytest.raises(OutsideTrouble, match=r"No Docker daemon answers .*timed out"):
        daemon.connect()
