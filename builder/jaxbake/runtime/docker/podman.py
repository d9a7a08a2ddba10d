"""Podman needs no daemon, but serves Docker's API on request. A run starts a service of its own."""

import atexit
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import docker

from jaxbake.errors import OutsideTrouble
from jaxbake.leftovers import scratch_path
from jaxbake.runtime.docker.daemon import ANSWER_SECONDS, FAILURES, daemon_errors

_IDLE_SECONDS = 10  # after which it ends by itself, even if this run is killed
_LONGEST_START = 60
_LONGEST_FOLDER = 40  # a socket's whole path has at most 107 bytes
_WAY_OUT = "`podman info` must work for this user. Or choose another runtime with --runtime."


def start_podman() -> docker.DockerClient:
    """With this user's own images and settings."""
    if shutil.which("podman") is None:
        raise OutsideTrouble("There is no `podman` on PATH.", "Install it, or choose another.")
    place = tempfile.gettempdir()
    folder = scratch_path(Path(place if len(place) <= _LONGEST_FOLDER else "/tmp"))
    folder.mkdir(mode=0o700)
    address, log = f"unix://{folder}/api", folder / "log"
    with log.open("wb") as output:
        service = subprocess.Popen(
            ["podman", "system", "service", f"--time={_IDLE_SECONDS}", address],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # it must outlast Ctrl-C, for the clean-up
        )
    atexit.register(service.terminate)
    started = time.monotonic()
    while service.poll() is None and time.monotonic() - started < _LONGEST_START:
        with suppress(*FAILURES):
            client = docker.DockerClient(address, timeout=ANSWER_SECONDS)
            break
        time.sleep(0.02)
    else:
        said = log.read_text(errors="replace").strip().splitlines() or ["it does not answer"]
        raise OutsideTrouble(f"Podman does not start: {said[-1]}", _WAY_OUT)
    with daemon_errors("starting Podman"):
        # It is not idle while a stream is open, as during a long download.
        events = client.events(filters={"container": folder.name})
    atexit.register(lambda: events)
    return client
