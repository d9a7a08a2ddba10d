"""A real registry on loopback, from Debian's `docker-registry`: there is none to pull one from."""

import base64
import json
import socket
import ssl
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from support.debian import unpacked

USER, PASSWORD = "tester", "test-password"
HTPASSWD = USER + ":$2b$04$XzMJ6ixaeMfvVH9P.1a8WOi19O2B/CDH1hYpe3/fQR4upX9nc/3U."
CONFIG = """
version: 0.1
storage: {filesystem: {rootdirectory: /data}, delete: {enabled: true}}
log: {level: error, accesslog: {disabled: true}}
"""
MANIFEST_TYPES = (
    "application/vnd.docker.distribution.manifest.v2+json,"
    "application/vnd.oci.image.manifest.v1+json,application/vnd.oci.image.index.v1+json"
)


@dataclass
class Registry:
    host: str
    login: tuple | None
    verify: ssl.SSLContext | None = None

    def get(self, path, method="GET"):
        return httpx.request(
            method,
            f"{'https' if self.verify else 'http'}://{self.host}/v2/{path}",
            auth=self.login,
            headers={"Accept": MANIFEST_TYPES},
            verify=self.verify or False,
            trust_env=False,
        )

    def tags(self, name):
        """Those of images, without the tags of receipts, SBOMs and signatures."""
        return [tag for tag in self.all_tags(name) if not tag.startswith(("receipt-", "sha256-"))]

    def all_tags(self, name):
        return sorted(self.get(f"{name}/tags/list").json().get("tags") or [])

    def digest(self, name, tag):
        return self.get(f"{name}/manifests/{tag}").headers["Docker-Content-Digest"]

    def write_login(self, folder, password=PASSWORD):
        """A folder for DOCKER_CONFIG, as `docker login` leaves it."""
        token = base64.b64encode(f"{USER}:{password}".encode()).decode()
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps({"auths": {self.host: {"auth": token}}}))
        return str(folder)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def fetch_registry():
    return unpacked("docker-registry") / "usr/bin/docker-registry"


@contextmanager
def running_registry(program, with_login=False, settings=None, files=None, verify=None):
    """`settings` are its REGISTRY_* variables, `files` lie in its folder, `verify` means TLS."""
    login = (USER, PASSWORD) if with_login else None
    registry = Registry(f"127.0.0.1:{free_port()}", login, verify)
    variables = {"HTTP_ADDR": registry.host, **(settings or {})}
    if with_login:
        variables |= {"AUTH_HTPASSWD_REALM": "test", "AUTH_HTPASSWD_PATH": "htpasswd"}
    with tempfile.TemporaryDirectory() as name, Path(name, "log").open("wb") as log:
        own = {"config.yaml": CONFIG.replace("/data", f"{name}/data"), "htpasswd": HTPASSWD}
        for file, text in (own | (files or {})).items():
            Path(name, file).write_text(text)
        # It ends with the tests, even if they are killed.
        command = ["setpriv", "--pdeathsig", "KILL", program, "serve", "config.yaml"]
        environment = {f"REGISTRY_{key}": str(value) for key, value in variables.items()}
        with subprocess.Popen(command, cwd=name, env=environment, stdout=log, stderr=log) as server:
            try:
                _await(registry, Path(log.name))
                yield registry
            finally:
                server.kill()


def _await(registry, log):
    for _ in range(400):
        with suppress(httpx.TransportError):
            return registry.get("")
        time.sleep(0.05)
    raise AssertionError(f"the registry did not start: {log.read_text()}")
