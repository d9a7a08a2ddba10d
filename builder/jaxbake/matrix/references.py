"""Image references, by the grammar of the OCI distribution project."""

import re

from jaxbake.matrix.wording import BadValue, quoted

MAX_TAG = 128
_MAX_REPOSITORY = 255

_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_PORT = r":[0-9]{1,5}"
# A first part is a registry only if it has a dot or a port.
_REGISTRY = rf"(?:{_LABEL}(?:\.{_LABEL})+|\[[0-9A-Fa-f:]+\])(?:{_PORT})?|{_LABEL}{_PORT}"
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?P<repository>(?:(?:{_REGISTRY})/)?{_PART}(?:/{_PART})*)"
    rf"(?::[A-Za-z0-9_][A-Za-z0-9_.-]{{0,{MAX_TAG - 1}}})?(?:@sha256:[0-9a-f]{{64}})?"
)


def check_reference(text: str, what: str) -> str:
    """Return `text` if it names an image. `what` is the key or flag that it came from."""
    if _repository_of(text) is None:
        example = "registry.example.org/team/base:1.0"
        raise BadValue(f"{what}: {quoted(text)} is not an image reference", _advice(text, example))
    return text


def check_repository(text: str, what: str) -> str:
    """Return `text` if it names a repository, with no tag or digest."""
    repository = _repository_of(text)
    if repository is None:
        example = "registry.example.org/team/jax"
        raise BadValue(f"{what}: {quoted(text)} is not a repository name", _advice(text, example))
    if repository != text:
        raise BadValue(
            f"{what}: {quoted(text)} has a tag or digest, and jaxbake makes the tags",
            f"Write {repository}.",
        )
    return text


def _repository_of(text: str) -> str | None:
    found = _REFERENCE.fullmatch(text) if len(text) <= 2 * _MAX_REPOSITORY else None
    return found["repository"] if found and len(found["repository"]) <= _MAX_REPOSITORY else None


def _advice(text: str, example: str) -> str:
    mended = text.strip().rpartition("://")[2].rstrip("/")
    for guess in (mended, mended.lower()):
        if _repository_of(guess):
            return f"Did you mean {guess}?"
    return (
        f"Write it as in {example}: lower case, at most {_MAX_REPOSITORY} characters before "
        "the tag, and no credentials (use `docker login`)."
    )
