"""A real registry on loopback, from Debian's `docker-registry`: there is none to pull one from."""

import base64
import json
import shlex
import socket
import ssl
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer

from support.bases import own_base
from support.internals import download_debs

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


@contextmanager
def registry_image(client, base, folder):
    debs = download_debs(folder, ["docker-registry"])
    [deb] = [deb for deb in debs if deb.name.startswith("docker-registry_")]
    subprocess.run(["dpkg-deb", "--extract", deb, folder / "root"], check=True)
    files = {
        "/usr/bin/docker-registry": (folder / "root/usr/bin/docker-registry").read_bytes(),
        "/config.yaml": CONFIG.encode(),
        "/htpasswd": HTPASSWD.encode(),
    }
    with own_base(client, base, files=files) as own:
        yield own.image


@contextmanager
def running_registry(image, with_login=False, settings=None, files=None, verify=None):
    """`settings` are its REGISTRY_* variables, `files` go in /tmp, and `verify` means TLS."""
    testcontainers_config.ryuk_disabled = True  # its reaper would have to be pulled
    login = (USER, PASSWORD) if with_login else None
    registry = Registry(f"127.0.0.1:{free_port()}", login, verify)
    variables = {"HTTP_ADDR": registry.host, **(settings or {})}
    if with_login:
        variables |= {"AUTH_HTPASSWD_REALM": "test", "AUTH_HTPASSWD_PATH": "/htpasswd"}
    script = [f"printf %s {shlex.quote(text)} >/tmp/{name}" for name, text in (files or {}).items()]
    script.append("exec docker-registry serve /config.yaml")
    container = DockerContainer(image.id).with_command(["sh", "-c", "; ".join(script)])
    for name, value in variables.items():
        container.with_env(f"REGISTRY_{name}", value)
    with container.with_kwargs(network_mode="host"):
        for _ in range(200):
            try:
                registry.get("")
                break
            except httpx.TransportError:
                time.sleep(0.05)
        else:
            raise AssertionError(f"the registry did not start: {container.get_logs()}")
        yield registry
