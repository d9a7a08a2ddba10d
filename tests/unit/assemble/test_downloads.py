import hashlib
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from jaxbake.assemble import downloads
from jaxbake.assemble.downloads import cached_path, download, missing_files
from jaxbake.errors import OutsideTrouble
from jaxbake.lock.model import Wheel
from jaxbake.progress import Progress

CONTENT = random.Random(1).randbytes(400_000)
SHA256 = hashlib.sha256(CONTENT).hexdigest()
FILE = Wheel(name="a", version="1", file="a.whl", sha256=SHA256, size=len(CONTENT))
STEP = 50_000
OTHER_BUILD = """
import sys
from jaxbake.assemble import downloads
downloads.locate_wheels = lambda wheels, _: {wheel.sha256: sys.argv[2] for wheel in wheels}
progress = downloads.Progress()
downloads.Tally.advance = lambda _, count: print(count, flush=True)
downloads.download([downloads.Wheel.model_validate_json(sys.argv[1])], None, progress)
"""


class Source(BaseHTTPRequestHandler):
    """Does what the server's `script` says next: a status, "cut", "hang" or "no ranges"."""

    def do_GET(self):
        action = self.server.script.pop(0) if self.server.script else None
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        if isinstance(action, int):
            return self.send_error(action)
        start = 0 if action == "no ranges" else start
        body = self.server.content[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:STEP] if action in ("cut", "hang") else body)
        return self.server.ending.wait(60) if action == "hang" else None

    def log_message(self, *_):
        pass


@pytest.fixture
def source(monkeypatch, waits):
    with ThreadingHTTPServer(("127.0.0.1", 0), Source) as server:
        server.script, server.starts, server.content = [], [], CONTENT
        server.url, server.ending = f"http://127.0.0.1:{server.server_port}/a", threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(downloads, "locate_wheels", lambda *_: {SHA256: server.url})
        yield server
        server.ending.set()
        server.shutdown()


def fetch():
    download(missing_files([FILE]), None, Progress())
    return cached_path(FILE).read_bytes()


def test_a_connection_that_keeps_breaking_is_resumed_while_it_makes_progress(source):
    source.script = [503, *["cut"] * 6]
    assert fetch() == CONTENT
    assert source.starts == [0, *range(0, 7 * STEP, STEP)]


def test_a_server_without_ranges_starts_over(source):
    source.script = ["cut", "no ranges"]
    assert fetch() == CONTENT
    assert source.starts == [0, STEP]


def test_what_arrived_before_giving_up_serves_the_next_run(source):
    source.script = ["cut", *[503] * 5]
    with pytest.raises(OutsideTrouble, match="HTTP 503"):
        fetch()
    assert fetch() == CONTENT
    assert source.starts[-1] == STEP


def test_a_killed_download_is_resumed_and_its_scratch_removed(source, cache):
    source.script = ["hang"]
    command = [sys.executable, "-c", OTHER_BUILD, FILE.model_dump_json(), source.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as other:
        arrived = 0
        while arrived < STEP:
            arrived += int(other.stdout.readline())
        other.kill()
    [stale] = cache.glob("scratch/*")
    assert fetch() == CONTENT
    assert 0 < source.starts[-1] <= STEP
    assert not stale.exists()


@pytest.mark.parametrize("kept", [b"wrong" * 100, bytes(len(CONTENT)), CONTENT + b"more"], ids=len)
def test_a_damaged_partial_file_is_fetched_anew(source, kept):
    cached_path(FILE).parent.mkdir(parents=True)
    cached_path(FILE).with_suffix(".part").write_bytes(kept)
    assert fetch() == CONTENT


@pytest.mark.parametrize("script", [[], ["cut"]], ids=["one answer", "resumed"])
@pytest.mark.parametrize("left", [None, b"", CONTENT + b"more"], ids=["gone", "empty", "longer"])
def test_a_partial_file_that_another_changes_does_not_enter_the_cache(source, script, left):
    """As a build on another machine does, where the file system's locks are local."""
    part, changed = cached_path(FILE).with_suffix(".part"), threading.Event()

    def change(_, count):
        if count > 0 and not changed.is_set():
            changed.set()
            part.unlink()
            if left is not None:
                part.write_bytes(left)

    source.script = list(script)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(downloads.Tally, "advance", change)
        with pytest.raises(OutsideTrouble, match="Something else changed"):
            fetch()
    assert not cached_path(FILE).exists()
    assert fetch() == CONTENT


@pytest.mark.parametrize("served", [CONTENT[::-1], CONTENT[:-1], CONTENT + b"x"], ids=len)
def test_other_content_is_refused_and_not_kept(source, cache, served):
    source.content = served
    with pytest.raises(OutsideTrouble, match="does not have the hash"):
        fetch()
    assert not list(cache.glob("downloads/*"))


def test_a_sound_entry_is_kept_and_a_damaged_one_fetched_again(source):
    fetch()
    fetch()
    assert len(source.starts) == 1
    cached_path(FILE).unlink()
    cached_path(FILE).write_bytes(CONTENT[:-1])
    assert fetch() == CONTENT


def test_two_builds_download_a_file_once(source):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: download([FILE], None, Progress()), range(2)))
    assert source.starts == [0]
