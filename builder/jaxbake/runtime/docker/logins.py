"""The logins that the SDK hands to the daemon, with no harm from a broken credential helper."""

import warnings
from typing import Any

import docker
from docker.auth import AuthConfig, convert_to_hostname, load_config
from docker.errors import DockerException

from jaxbake.progress import Progress

_BROKEN = (DockerException, RuntimeError, OSError, ValueError, KeyError, TypeError, AttributeError)


class Logins(AuthConfig):
    """A registry whose helper fails is asked without it, and refuses only if it needs a login."""

    def __init__(self, progress: Progress) -> None:
        super().__init__(load_config())
        self.progress = progress
        self.build_may_pull = False
        self._warned: set[str] = set()

    def serve(self, client: docker.DockerClient) -> None:
        warnings.filterwarnings("ignore", "docker-credential-.* not installed")  # `_warn` says it
        vars(client.api)["_auth_configs"] = self  # the SDK has no public way

    def resolve_authconfig(self, registry: str | None = None) -> Any:
        try:
            return super().resolve_authconfig(registry)
        except _BROKEN:
            self._warn(self.get_credential_store(registry))
            return AuthConfig({"auths": self.auths}).resolve_authconfig(registry)

    def get_all_credentials(self) -> dict[str, Any]:
        """The SDK asks this for every build, though most name no image but the base."""
        if not self.build_may_pull:
            return {}
        found: dict[str, Any] = {}
        try:
            found |= AuthConfig({"credsStore": self.creds_store}).get_all_credentials()  # type: ignore[no-untyped-call]
        except _BROKEN:
            self._warn(self.creds_store)
        for registry in [*self.auths, *self.cred_helpers]:
            if login := self.resolve_authconfig(registry):
                found[registry] = found[convert_to_hostname(registry)] = login
        return found

    def _warn(self, helper: str | None) -> None:
        if (program := f"docker-credential-{helper}") not in self._warned:
            self._warned.add(program)
            self.progress.warn(  # without what the helper printed, which may hold a secret
                f"The credential helper {program} is missing or has failed, so its logins are "
                "not used. If one is needed, check that it is on PATH and unlocked."
            )
