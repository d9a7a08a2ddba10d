"""The requirements and extras in the text of a wheel's METADATA."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from functools import cache

from packaging.requirements import InvalidRequirement, Requirement

from jaxbake.pins.requirements import applies
from jaxbake.platforms import Platform


@cache
def requirements_in(
    metadata: str, python: str, platform: Platform, extras: tuple[str, ...]
) -> tuple[Requirement, ...]:
    """Those that apply to the image, without their markers."""
    parsed = _parsed(metadata, bool(extras))
    found = [copy(each) for each in parsed if applies(each, python, platform, extras)]
    for requirement in found:
        requirement.marker = None
    return tuple(found)


@cache
def _parsed(metadata: str, with_extras: bool) -> tuple[Requirement, ...]:
    lines = field_values(metadata, "requires-dist")
    if not with_extras:  # most lines are those of an extra, and markers are slow to parse
        lines = [line for line in lines if "extra ==" not in line or " or " in line]
    return tuple(valid_requirements(lines))


def valid_requirements(lines: Iterable[str]) -> Iterator[Requirement]:
    for line in lines:
        with suppress(InvalidRequirement):  # uv is more lenient, and it is uv that resolves
            yield Requirement(line)


def field_values(metadata: str, name: str) -> list[str]:
    fields = (line.partition(": ") for line in metadata.splitlines())
    return [value for key, _, value in fields if key.lower() == name]
