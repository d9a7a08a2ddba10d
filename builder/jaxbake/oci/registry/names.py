"""Where a repository's name points, by Docker's rules."""

from jaxbake.errors import BadInput
from jaxbake.matrix import check_reference

DOCKER_HUB = "docker.io"
_DOCKER_HUB_API = "registry-1.docker.io"
_DOCKER_HUB_NAMES = (DOCKER_HUB, "index.docker.io", _DOCKER_HUB_API)


def check_pushable(repository: str) -> None:
    if "/" not in repository:
        raise BadInput(
            f"`{repository}` is a local name: it is in no registry.",
            "Name a registry's repository: REPOSITORY=registry.example.org/team/jax with make, "
            "--repository with jaxbake, or `repository:` in the matrix.",
        )


def split_reference(text: str) -> tuple[str, str]:
    """The repository, and the digest or else the tag."""
    text = check_reference(text.removeprefix("docker://"), "REF")
    named, _, digest = text.partition("@")
    folder, slash, last = named.rpartition("/")
    name, _, tag = last.partition(":")
    if not slash or not (digest or tag):
        raise BadInput(
            f"`{text}` " + ("has no tag or digest." if slash else "is a local name."),
            "Name a pushed image, as `jaxbake push` prints it: "
            "registry.example.org/team/jax@sha256:...",
        )
    return f"{folder}/{name}", digest or tag


def split_repository(repository: str) -> tuple[str, str]:
    """The registry as `docker login` knows it, and the name within it."""
    check_pushable(repository)
    host, _, name = repository.partition("/")
    if "." not in host and ":" not in host and host != "localhost":
        host, name = DOCKER_HUB, repository
    if host.lower() in _DOCKER_HUB_NAMES:
        return DOCKER_HUB, name if "/" in name else f"library/{name}"
    return host, name


def api_host(registry: str) -> str:
    return _DOCKER_HUB_API if registry == DOCKER_HUB else registry
