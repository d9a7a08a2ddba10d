"""Planting a password where jaxbake reads it, and searching an image for it."""

import json

from support.layers import own_members
from support.registry import free_port

SECRET = "planted-secret"


def planted_secrets(folder):
    """Variables that name a proxy, an index and a channel with a password. None of them answers.

    Docker's own settings, which this writes into `folder`, name the proxy too.
    """
    # Not on 127.0.0.1: apt takes an https mirror on the proxy's host for the proxy.
    address = f"http://someone:{SECRET}@127.0.0.3:{free_port()}"
    direct = "127.0.0.1,127.0.0.2"
    proxies = {"httpProxy": address, "httpsProxy": address, "noProxy": direct}
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"proxies": {"default": proxies}}))
    variables = {"HTTP_PROXY": address, "HTTPS_PROXY": address, "NO_PROXY": direct}
    variables |= {name.lower(): value for name, value in variables.items()}
    sources = {"PIP_INDEX_URL": f"{address}/simple", "CONDA_CHANNEL_ALIAS": address}
    return variables | sources | {"DOCKER_CONFIG": str(folder)}


def leaks(client, image, base, *secrets):
    """The places that hold any of the secrets: parts of the configuration, and paths of files."""
    record = client.api.inspect_image(image.id)
    parts = {name: record["Config"].pop(name) for name in ("Env", "Labels")}
    parts |= {"configuration": record, "history": client.api.history(image.id)}
    texts = [(name, json.dumps(part).encode()) for name, part in parts.items()]
    found = {name for name, text in texts if _holds(text, secrets)}
    for member, content in own_members(client, image, base):
        if _holds(content, secrets) or _holds(f"{member.name} {member.linkname}".encode(), secrets):
            found.add(f"/{member.name}")
    return found


def _holds(content, secrets):
    return any(secret.encode() in content for secret in secrets)
