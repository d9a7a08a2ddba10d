"""Image references, by the grammar of the OCI distribution project and Docker's defaults."""

import re
from dataclasses import dataclass
from typing import Self

from jaxbake.errors import BadInput, BadValue
from jaxbake.text import quoted

DOCKER_HUB = "docker.io"
MAX_TAG = 128
TAG = re.compile(rf"[A-Za-z0-9_][A-Za-z0-9_.-]{{0,{MAX_TAG - 1}}}")
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")

_DOCKER_HUB_API = "registry-1.docker.io"
_DOCKER_HUB_NAMES = (DOCKER_HUB, "index.docker.io", _DOCKER_HUB_API)
_MAX_REPOSITORY = 255
_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_PORT = r":[0-9]{1,5}"
_REGISTRY = rf"(?:{_LABEL}(?:\.{_LABEL})+|\[[0-9A-Fa-f:]+\])(?:{_PORT})?|{_LABEL}{_PORT}"
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"((?:(?:{_REGISTRY})/)?{_PART}(?:/{_PART})*)(?::({TAG.pattern}))?(?:@({DIGEST.pattern}))?"
)


@dataclass(frozen=True)
class Reference:
    repository: str  # as written
    tag: str | None = None
    digest: str | None = None

    @classmethod
    def parse(cls, text: str, what: str) -> Self:
        """`what` is the key or flag that the text came from."""
        if found := _match(text):
            return cls(*found.groups())
        example = "registry.example.org/team/base:1.0"
        raise BadValue(f"{quoted(text)} is not an image reference", _advice(text, example), what)

    @classmethod
    def parse_pushed(cls, text: str) -> Self:
        """A command's REF, which must name both a registry's repository and an image in it."""
        named = cls.parse(text.removeprefix("docker://"), "REF")
        if named.is_local or not (named.digest or named.tag):
            raise BadInput(
                f"`{named}` " + ("is a local name." if named.is_local else "has no tag or digest."),
                "Name a pushed image, as `jaxbake push` prints it: "
                "registry.example.org/team/jax@sha256:...",
            )
        return named

    def __str__(self) -> str:
        tag = f":{self.tag}" if self.tag else ""
        return self.repository + tag + (f"@{self.digest}" if self.digest else "")

    @property
    def is_local(self) -> bool:
        """A short name such as `ubuntu` can be pulled from Docker Hub, but not pushed."""
        return "/" not in self.repository

    @property
    def registry(self) -> str:
        """As `docker login` knows it."""
        return self._split()[0]

    @property
    def api_host(self) -> str:
        return _DOCKER_HUB_API if self.registry == DOCKER_HUB else self.registry

    @property
    def path(self) -> str:
        """The repository's name within its registry."""
        return self._split()[1]

    @property
    def version(self) -> str:
        """What to ask the registry for. A digest outranks a tag."""
        return self.digest or self.tag or "latest"

    @property
    def full_name(self) -> str:
        """As Docker completes it: docker.io/library/ubuntu:latest."""
        tag = self.tag if self.digest else self.version
        return str(Reference(f"{self.registry}/{self.path}", tag, self.digest))

    @property
    def familiar_name(self) -> str:
        """As Docker shows it: ubuntu:latest."""
        return familiar(self.full_name)

    def _split(self) -> tuple[str, str]:
        host, _, path = self.repository.partition("/")
        if self.is_local or not ("." in host or ":" in host or host == "localhost"):
            host, path = DOCKER_HUB, self.repository
        if host.lower() in _DOCKER_HUB_NAMES:
            return DOCKER_HUB, path if "/" in path else f"library/{path}"
        return host, path


def familiar(name: str) -> str:
    """Without Docker Hub's name, which Docker leaves out and Podman spells out."""
    return re.sub(r"^docker\.io/(library/(?=[^/]+$))?", "", name)


def is_image_id(text: str) -> bool:
    """Whether the text is a daemon's id of an image, whole or short. No registry knows those."""
    return bool(re.fullmatch(r"(sha256:)?[0-9a-f]{12,64}", text))


def check_reference(text: str, what: str) -> str:
    return str(Reference.parse(text, what))


def check_repository(text: str, what: str) -> str:
    """Return `text` if it names a repository, with no tag or digest."""
    if not (found := _match(text)):
        example = "registry.example.org/team/jax"
        raise BadValue(f"{quoted(text)} is not a repository name", _advice(text, example), what)
    if found[1] != text:
        raise BadValue(
            f"{quoted(text)} has a tag or digest, and jaxbake makes the tags",
            f"Write {found[1]}.",
            what,
        )
    return text


def check_pushable(repository: str) -> None:
    if Reference(repository).is_local:
        raise BadInput(
            f"`{repository}` is a local name: it is in no registry.",
            "Name a registry's repository: REPOSITORY=registry.example.org/team/jax with make, "
            "--repository with jaxbake, or `repository:` in the matrix.",
        )


def _match(text: str) -> re.Match[str] | None:
    found = _REFERENCE.fullmatch(text) if len(text) <= 2 * _MAX_REPOSITORY else None
    return found if found and len(found[1]) <= _MAX_REPOSITORY else None


def _advice(text: str, example: str) -> str:
    mended = text.strip().rpartition("://")[2].rstrip("/")
    for guess in (mended, mended.lower()):
        if _match(guess):
            return f"Did you mean {guess}?"
    return (
        f"Write it as in {example}: lower case, at most {_MAX_REPOSITORY} characters before "
        "the tag, and no credentials (use `docker login`)."
    )
