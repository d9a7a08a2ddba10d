"""The login that `docker login` left for one registry."""

import base64
import json
import os
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from docker.auth import load_config
from docker.errors import DockerException

from jaxbake.errors import BadInput, OutsideTrouble


@dataclass(frozen=True)
class Login:
    user: str | None  # None: the secret is an identity token
    secret: str = field(repr=False)

    @property
    def basic(self) -> str:
        return "Basic " + base64.b64encode(f"{self.user}:{self.secret}".encode()).decode()


def docker_folder() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")


def find_login(registry: str) -> Login | None:
    """Podman's and Apptainer's files have Docker's format, and serve where there is no Docker."""
    files = [docker_folder() / "config.json"]
    if other := os.environ.get("REGISTRY_AUTH_FILE"):
        files.append(Path(other))
    return next(filter(None, (_login_in(file, registry) for file in files)), None)


def _login_in(file: Path, registry: str) -> Login | None:
    try:
        content = json.loads(file.read_bytes().strip() or "{}")
        # The SDK stumbles over the empty entries that a credential helper's logins leave.
        entries = (content.get("auths") or {}).items()
        auths = {host: {k: v for k, v in entry.items() if v} for host, entry in entries}
        config = load_config(config_dict=content | {"auths": auths or {"": {}}})
    except FileNotFoundError:
        return None
    except (ValueError, AttributeError, TypeError, DockerException):
        raise BadInput(
            f"{file} is damaged.", f"Mend or delete it, and run `docker login {registry}`."
        ) from None
    try:
        with warnings.catch_warnings(action="ignore"):
            entry = config.resolve_authconfig(registry) or {}
    except (DockerException, OSError, ValueError, KeyError, TypeError):
        # What a helper printed may hold the secret.
        helper = f"docker-credential-{config.get_credential_store(registry)}"
        raise OutsideTrouble(
            f"The credential helper {helper}, which {file} names, is missing or has failed.",
            f"Check that it is on PATH and unlocked, then run `docker login {registry}`.",
        ) from None
    found = {key.lower(): value for key, value in entry.items()}
    if token := found.get("identitytoken"):
        return Login(None, token)
    return Login(found["username"], found["password"]) if found.get("password") else None
