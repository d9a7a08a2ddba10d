"""A real registry on loopback, from Debian's `docker-registry`: there is none to pull one from."""

import base64
import json
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
from testcontainers.core.config import testcontainers_config
from testcontainers.core.container import DockerContainer

from jaxbake.build.bootstrap import download_packages
from support.images import derived_image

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

    def get(self, path):
        url = f"http://{self.host}/v2/{path}"
        return httpx.get(url, auth=self.login, headers={"Accept": MANIFEST_TYPES}, trust_env=False)

    def tags(self, name):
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
    debs = download_packages(folder, ["docker-registry"])
    [deb] = [deb for deb in debs if deb.name.startswith("docker-registry_")]
    subprocess.run(["dpkg-deb", "--extract", deb, folder / "root"], check=True)
    files = {
        "/usr/bin/docker-registry": (folder / "root/usr/bin/docker-registry").read_bytes(),
        "/config.yaml": CONFIG.encode(),
        "/htpasswd": HTPASSWD.encode(),
    }
    with derived_image(client, base, files) as image:
        yield image


@contextmanager
def running_registry(image, with_login=False):
    testcontainers_config.ryuk_disabled = True  # its reaper would have to be pulled
    registry = Registry(f"127.0.0.1:{free_port()}", (USER, PASSWORD) if with_login else None)
    container = (
        DockerContainer(image.id)
        .with_command("docker-registry serve /config.yaml")
        .with_env("REGISTRY_HTTP_ADDR", registry.host)
        .with_kwargs(network_mode="host")
    )
    if with_login:
        container.with_env("REGISTRY_AUTH_HTPASSWD_REALM", "test")
        container.with_env("REGISTRY_AUTH_HTPASSWD_PATH", "/htpasswd")
    with container:
        for _ in range(100):
            try:
                registry.get("").raise_for_status()
                break
            except httpx.TransportError:
                time.sleep(0.1)
        else:
            raise AssertionError(f"the registry did not start: {container.get_logs()}")
        yield registry
