"""The login that `docker login` left for one registry, in a file or with a credential helper."""

import base64
import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.formats import parse_json
from jaxbake.limits import SETTINGS, read_limited
from jaxbake.net.config_files import docker_folder
from jaxbake.oci.references import DOCKER_HUB
from jaxbake.redaction import remember

_DOCKER_HUB_KEY = "https://index.docker.io/v1/"
_NOT_FOUND = b"credentials not found in native keychain"  # every helper's words, by the protocol


@dataclass(frozen=True)
class Login:
    user: str | None  # None: the secret is an identity token
    secret: str = field(repr=False)

    def __post_init__(self) -> None:
        remember(self.secret, self.user)

    @property
    def basic(self) -> str:
        return "Basic " + base64.b64encode(f"{self.user}:{self.secret}".encode()).decode()


def find_login(registry: str) -> Login | None:
    """Podman's and Apptainer's files have Docker's format, and serve where there is no Docker."""
    files = [docker_folder() / "config.json"]
    if other := os.environ.get("REGISTRY_AUTH_FILE"):
        files.append(Path(other))
    return next(filter(None, (_login_in(file, registry) for file in files)), None)


def _login_in(file: Path, registry: str) -> Login | None:
    server = _DOCKER_HUB_KEY if registry == DOCKER_HUB else registry
    try:
        config = parse_json(content) if (content := read_limited(file, SETTINGS)).strip() else {}
        stored = {key: _stored_login(entry) for key, entry in (config.get("auths") or {}).items()}
        helper = (config.get("credHelpers") or {}).get(server) or config.get("credsStore")
    except FileNotFoundError:
        return None
    except (ValueError, AttributeError, TypeError):
        raise BadInput(
            f"{file} is damaged.", f"Mend or delete it, and run `docker login {registry}`."
        ) from None
    program = f"docker-credential-{helper}"
    try:
        if helper and (login := _ask_helper(program, server)):
            return login
    except (subprocess.CalledProcessError, OSError, ValueError, KeyError, TypeError):
        raise OutsideTrouble(  # without what the helper printed, which may hold the secret
            f"The credential helper {program}, which {file} names, is missing or has failed.",
            f"Check that it is on PATH and unlocked, then run `docker login {registry}`. "
            f"`echo {server} | {program} get` shows its reason.",
        ) from None
    by_registry = {_registry_of(key): login for key, login in reversed(stored.items())}
    return (by_registry | stored).get(registry)


def _stored_login(entry: dict[str, Any]) -> Login | None:
    """None for the empty entry that a login through a helper leaves."""
    if token := entry.get("identitytoken"):
        return Login(None, token)
    if not entry.get("auth"):
        return None
    user, password = base64.b64decode(entry["auth"]).decode().split(":", 1)
    return Login(user, password) if password else None


def _registry_of(key: str) -> str:
    """Old versions of Docker wrote a whole URL as the key."""
    host = re.sub(r"^https?://", "", key).partition("/")[0]
    return DOCKER_HUB if host == f"index.{DOCKER_HUB}" else host


def _ask_helper(program: str, server: str) -> Login | None:
    # On a terminal it may ask to be unlocked. No log gets its words, which may hold a secret.
    stderr = None if os.isatty(2) else subprocess.DEVNULL
    command = [program, "get"]
    run = subprocess.run(command, input=server.encode(), stdout=subprocess.PIPE, stderr=stderr)
    if run.returncode and _NOT_FOUND in run.stdout:
        return None
    run.check_returncode()
    found = json.loads(run.stdout)
    user, secret = found["Username"], found["Secret"]
    return Login(None if user == "<token>" else user, secret) if secret else None
