"""A real registry with the referrers API, which Debian's `docker-registry` lacks."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from jaxbake.cache.leases import exclusive
from support.debian import unpacked
from support.namespace import wait_until
from support.needs import unavailable
from support.registry import Registry, free_port

_LIBRARY = "golang-github-google-go-containerregistry-dev"


def referrers_program():
    """Compiled once, since no package holds a program that turns the API on."""
    root = unpacked("golang-go", _LIBRARY, suite="trixie", with_dependencies=True)
    program = root / "referrers-registry"
    with exclusive("test-referrers-registry"), tempfile.TemporaryDirectory() as scratch:
        if not program.exists():
            go = max(root.glob("usr/lib/go-1.*"))
            variables = {"GOROOT": go, "GOPATH": root / "usr/share/gocode", "GOCACHE": scratch}
            variables |= {"GO111MODULE": "off", "CGO_ENABLED": "0", "HOME": scratch}
            command = [go / "bin/go", "build", "-o", program, Path(__file__).with_suffix(".go")]
            built = subprocess.run(
                command, env=os.environ | variables, capture_output=True, text=True
            )
            if built.returncode:
                unavailable(f"the referrers registry could not be compiled:\n{built.stderr}")
    return program


@contextmanager
def referrers_registry():
    """It keeps what is pushed in memory, and listens on loopback only."""
    registry = Registry(f"127.0.0.1:{free_port()}", None)
    command = [referrers_program(), registry.host]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: registry.get("").is_success, process)
            yield registry
        finally:
            process.kill()
