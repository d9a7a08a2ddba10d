"""What a wheel requires on the image's Python and platform."""

from collections.abc import Collection
from copy import copy
from functools import cache

from packaging.requirements import InvalidRequirement, Requirement

from jaxbake.resolve.wheels.finder import Distribution
from jaxbake.sources.client import IndexClient


def requirements_of(
    client: IndexClient, dist: Distribution, python: str, extras: Collection[str] = ()
) -> list[Requirement]:
    """Without their markers, which have been applied."""
    return list(_applying(client.metadata(dist.link), python, tuple(extras)))


def extras_of(client: IndexClient, dist: Distribution) -> list[str]:
    return _field(client.metadata(dist.link), "provides-extra")


def applies(requirement: Requirement, python: str, extras: Collection[str] = ()) -> bool:
    image = {
        "implementation_name": "cpython",
        "implementation_version": python,
        "os_name": "posix",
        "platform_machine": "x86_64",
        "platform_python_implementation": "CPython",
        "platform_release": "",
        "platform_system": "Linux",
        "platform_version": "",
        "python_full_version": python,
        "python_version": ".".join(python.split(".")[:2]),
        "sys_platform": "linux",
    }
    marker = requirement.marker
    try:
        return not marker or any(marker.evaluate(image | {"extra": e}) for e in ("", *extras))
    except (ValueError, KeyError):  # a comparison with no meaning, which uv takes for false
        return False


@cache
def _applying(metadata: str, python: str, extras: tuple[str, ...]) -> tuple[Requirement, ...]:
    return tuple(_without_marker(r) for r in _parsed(metadata) if applies(r, python, extras))


def _without_marker(requirement: Requirement) -> Requirement:
    bare = copy(requirement)
    bare.marker = None
    return bare


@cache
def _parsed(metadata: str) -> tuple[Requirement, ...]:
    found = []
    for line in _field(metadata, "requires-dist"):
        try:
            found.append(Requirement(line))
        except InvalidRequirement:
            continue  # uv is more lenient, and it is uv that resolves
    return tuple(found)


def _field(metadata: str, name: str) -> list[str]:
    fields = (line.partition(": ") for line in metadata.splitlines())
    return [value for key, _, value in fields if key.lower() == name]
