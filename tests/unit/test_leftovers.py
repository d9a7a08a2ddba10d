"""What a killed run left goes with the next one, and nothing of any other run does."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from jaxbake import owner
from jaxbake.files import write_atomically
from jaxbake.leftovers import sweep

RUN = """
import os, pathlib, sys
from jaxbake import owner
from jaxbake.cache.leases import scratch_dir
from jaxbake.files import replacing
from jaxbake.resolve.processes import Processes
exec(sys.argv[2])
processes = Processes()
with scratch_dir() as folder, replacing(pathlib.Path(sys.argv[1], "image.tar")) as part:
    part.write_text("half")
    (folder / "layer").write_text("half")
    script = f"sleep 600 & echo {owner.mark()} $! >{sys.argv[1]}/../started; wait"
    try:
        processes.run(["sh", "-c", script], os.environ)
    finally:
        processes.close()
"""
IN_A_CONTAINER = "owner._process_table = lambda: 'c' * 12"
ON_ANOTHER_MACHINE = f"{IN_A_CONTAINER}; owner._machine = lambda: ['other-host', 'other-boot']"


@pytest.fixture
def places(tmp_path, monkeypatch):
    for name in ("export", "tmp"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("JAXBAKE_CACHE", str(tmp_path / "cache"))
    return tmp_path


def is_running(pid):
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    except OSError:
        return False


def has_ended(pid):
    return subprocess.run(["timeout", "60", "sh", "-c", WAIT, str(pid)]).returncode == 0


WAIT = "while grep -qs . /proc/$0/cmdline; do sleep 0.02; done"


@contextmanager
def running(places, setting=""):
    """Yields the run, a mark of it, and its child's child."""
    command = [sys.executable, "-c", RUN, places / "export", setting]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(places / "tmp")}) as run:
        started = places / "started"
        while not (started.exists() and started.read_text()):
            assert run.poll() is None
            time.sleep(0.02)
        mark, sleeper = started.read_text().split()
        try:
            yield run, mark, int(sleeper)
        finally:
            run.kill()
            if is_running(sleeper):
                os.kill(int(sleeper), signal.SIGKILL)


def left(places):
    return {
        path for name in ("export", "tmp", "cache/scratch") for path in places.glob(f"{name}/*")
    }


@pytest.mark.parametrize("setting", ["", IN_A_CONTAINER])
def test_all_stays_while_a_run_lives_and_goes_once_it_is_killed(places, setting):
    with running(places, setting) as (run, mark, sleeper):
        made = left(places)
        sweep()
        assert (len(made), left(places), owner.is_abandoned(mark)) == (3, made, False)
        os.kill(sleeper, 0)
        run.kill()
        run.wait()
        assert owner.is_abandoned(mark)
        sweep()
        assert not left(places)
        assert has_ended(sleeper)


def test_another_machines_run_is_left_alone_though_its_lock_does_not_show(places):
    with running(places, ON_ANOTHER_MACHINE) as (run, mark, _):
        run.kill()
        run.wait()
        made = left(places)
        sweep()
        assert (left(places), owner.is_abandoned(mark)) == (made, False)
        assert len(owner.live_leases()) == 1


def test_another_users_run_is_left_alone(places, monkeypatch):
    with running(places, IN_A_CONTAINER) as (run, mark, _):
        run.kill()
        run.wait()
        made, uid = left(places), os.getuid()
        monkeypatch.setattr(os, "getuid", lambda: uid + 1)
        sweep()
        assert (left(places), owner.is_abandoned(mark)) == (made, False)


def test_a_mark_tells_of_its_run_after_the_cache_is_deleted(places):
    (theirs := places / "export/.notes.part").touch()
    with running(places) as (run, mark, _):
        shutil.rmtree(places / "cache")
        assert not owner.is_abandoned(mark)
        run.kill()
        run.wait()
    write_atomically(whole := places / "export/image.tar", b"whole")
    assert set(places.glob("export/*")) == {theirs, whole}


def test_a_process_id_that_is_used_again_keeps_nothing_alive():
    table, pid, start, rest = owner.mark().split("-")
    assert not owner.is_abandoned(f"{table}-{pid}-{start}-{rest}")
    assert owner.is_abandoned(f"{table}-{pid}-{int(start) - 1}-{rest}")


def test_a_file_is_written_though_the_cache_cannot_be(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("JAXBAKE_CACHE", str(tmp_path / "file/cache"))
    write_atomically(tmp_path / "report", b"kept")
    assert (tmp_path / "report").read_bytes() == b"kept"


def test_a_full_disk_still_gives_a_lease_and_gives_it_again(tmp_path, monkeypatch):
    def full(path, *_):
        raise OSError(errno.ENOSPC, "full", str(path))

    monkeypatch.setenv("JAXBAKE_CACHE", str(tmp_path / "full"))
    monkeypatch.setattr(Path, "write_text", full)
    assert owner.own_lease() == owner.own_lease()
    assert list(owner.live_leases()) == [owner.own_lease()]
