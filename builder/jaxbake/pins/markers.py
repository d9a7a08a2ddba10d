"""Evaluating environment markers for an image, whatever the host is."""

from collections.abc import Collection

from packaging.requirements import Requirement

from jaxbake.compat.versions import minor_of
from jaxbake.platforms import Platform


def applies(
    requirement: Requirement, python: str, platform: Platform, extras: Collection[str] = ()
) -> bool:
    if not (marker := requirement.marker):
        return True
    image = platform.markers | {"python_version": minor_of(python)}
    image |= {"python_full_version": python, "implementation_version": python}
    try:
        return any(marker.evaluate(image | {"extra": extra}) for extra in ("", *extras))
    except (ValueError, KeyError):  # a comparison with no meaning, which uv takes for false
        return False
