"""The retry policy, alone and as each of its users meets it on a loopback server."""

import hashlib
import json
import logging
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from jaxbake.assemble import downloads
from jaxbake.errors import Abandoned, OutsideTrouble
from jaxbake.lock.model import Wheel
from jaxbake.net import retry
from jaxbake.net.http import fetch, http_client, require_success
from jaxbake.net.retry import BRIEF, PATIENT, TransientFailure, retrying, seconds_asked
from jaxbake.oci.registry.repository import Repository
from jaxbake.progress import Progress
from jaxbake.sources.client import IndexClient
from jaxbake.sources.listing import Link
from support.registry import free_port
from support.registry_front import serving
from support.wheels import make_wheel

BODY = json.dumps({"tags": ["one"]}).encode()
FILE = Wheel(
    name="a", version="1", file="a.whl", sha256=hashlib.sha256(BODY).hexdigest(), size=len(BODY)
)


def read_page(host, _):
    def read(response):
        require_success(response, host)
        return response.read()

    with http_client() as client:
        assert fetch(client, f"http://{host}/simple/a/", read) == BODY


def download_wheel(host, monkeypatch):
    monkeypatch.setattr(downloads, "locate_wheels", lambda *_: {FILE.sha256: f"http://{host}/a"})
    downloads.download([FILE], None, Progress())
    assert downloads.cached_path(FILE).read_bytes() == BODY


def list_tags(host, _):
    with Repository(f"{host}/team/jax") as repository:
        assert repository.tags() == ["one"]


each_user = pytest.mark.parametrize("use", [read_page, download_wheel, list_tags])


def busy(*retry_afters, status=429):
    refusals = iter((status, {"Retry-After": text} if text else {}, b"") for text in retry_afters)
    return serving(lambda _: next(refusals, (200, {}, BODY)))


def in_seconds(seconds):
    return format_datetime(datetime.now(UTC) + timedelta(seconds=seconds), usegmt=True)


@each_user
@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_obeyed(use, status, waits, monkeypatch):
    with busy("90", in_seconds(290), status=status) as server:
        use(server.host, monkeypatch)
    assert waits == [90, pytest.approx(200, abs=90)]


@each_user
def test_a_wait_of_hours_is_told_and_not_sat_out(use, waits, monkeypatch):
    with busy("7200") as server, pytest.raises(OutsideTrouble, match="120 minutes"):
        use(server.host, monkeypatch)
    assert (waits, len(server.requests)) == ([], 1)


@pytest.mark.parametrize(("use", "tries"), [(read_page, 5), (download_wheel, 5), (list_tags, 7)])
def test_a_server_that_stays_busy_is_given_up(use, tries, waits, monkeypatch):
    with busy(*[""] * 9, status=503) as server, pytest.raises(OutsideTrouble, match="503"):
        use(server.host, monkeypatch)
    assert (len(server.requests), len(waits)) == (tries, tries - 1)


@pytest.mark.parametrize(
    ("use", "least", "most"), [(read_page, 3.5, 7), (download_wheel, 3.5, 7), (list_tags, 0.1, 0.3)]
)
def test_a_dead_address_is_waited_for_a_few_seconds_at_most(use, least, most, waits, monkeypatch):
    with pytest.raises(OutsideTrouble, match="refused"):
        use(f"127.0.0.1:{free_port()}", monkeypatch)
    assert least < sum(waits) < most


@each_user
def test_a_refusal_is_not_asked_about_again(use, waits, monkeypatch):
    with busy(*[""] * 9, status=403) as server, pytest.raises(OutsideTrouble, match="403"):
        use(server.host, monkeypatch)
    assert waits == []


def test_a_mirror_that_fails_on_side_files_costs_one_short_wait(waits, tmp_path):
    wheel = make_wheel(tmp_path, "a", "1.0", ["numpy"]).read_bytes()

    def mirror(request):
        return (500, {}, b"") if request.path.endswith(".metadata") else (200, {}, wheel)

    with serving(mirror) as server, IndexClient() as sources:
        link = Link("a.whl", f"http://{server.host}/a.whl")
        assert "Requires-Dist: numpy" in sources.metadata(link)
    assert len(waits) == 1


def test_only_a_long_wait_is_announced(waits, caplog):
    caplog.set_level(logging.DEBUG, "stamina")
    with busy("", "60") as server:
        read_page(server.host, None)
    assert caplog.messages == [
        f"Trying again in 60 s: http://{server.host}/simple/a/ answered 429 Too Many Requests."
    ]


def fail():
    raise TransientFailure("Cut.", "")


def test_a_progress_display_is_told_of_each_wait_of_a_second(waits):
    notes = []
    with pytest.raises(TransientFailure):
        retrying(fail, PATIENT, notes.append)
    assert notes == [f"Trying again in {seconds:.0f} s: Cut." for seconds in waits if seconds >= 1]
    assert 22 < sum(waits) < 43


def test_a_server_that_is_slow_to_fail_gets_two_tries(waits, monkeypatch):
    monkeypatch.setattr("jaxbake.net.http._CONNECT_TIMEOUT", 1e-9)
    monkeypatch.setattr("httpx.Timeout.as_dict", lambda _: {})
    with pytest.raises(OutsideTrouble, match="Cannot reach"):
        read_page(f"127.0.0.1:{free_port()}", None)
    assert len(waits) == 1


def test_ctrl_c_is_not_retried(waits):
    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        retrying(interrupted, BRIEF)
    assert waits == []


def test_another_threads_failure_ends_a_downloads_long_wait(monkeypatch):
    waiting, stop, wait = threading.Event(), threading.Event(), retry._is_stopped_within
    monkeypatch.setattr(retry, "_is_stopped_within", lambda *given: waiting.set() or wait(*given))
    with busy("299") as server:
        url = f"http://{server.host}/a"
        monkeypatch.setattr(downloads, "locate_wheels", lambda *_: {FILE.sha256: url})
        with downloads.Downloads([FILE], None, stop) as running:
            assert waiting.wait(100)
            stop.set()
            assert isinstance(running.jobs[0].exception(100), Abandoned)
    assert len(server.requests) == 1


def test_a_retry_after_that_is_no_time_asks_for_nothing():
    assert [seconds_asked(text) for text in (" 7", "", "soon", "-1", "1.5")] == [7, 0, 0, 0, 0]
    assert seconds_asked(in_seconds(-100)) < 0
