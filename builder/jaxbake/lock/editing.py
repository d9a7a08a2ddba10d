"""A stored lock as the preferences for the next one."""

from collections.abc import Container
from typing import TypeVar

from packaging.utils import canonicalize_name
from pydantic import BaseModel

from jaxbake.lock.model import Lock, LockedFile, SourceBuild

Model = TypeVar("Model", bound=BaseModel)


def wheel_names(lock: Lock) -> set[str]:
    return {name for environment in lock.environments for name in environment.versions}


def versions_in(lock: Lock) -> dict[str, str]:
    """Every package by its normalized name. Of two with one name, the main environment's counts."""
    found: dict[str, str] = {
        canonicalize_name(p.name): p.version for p in lock.conda_packages[::-1]
    }
    for environment in lock.environments[::-1]:
        found |= environment.versions
    return found


def without_pins(model: Model, names: Container[str]) -> Model:
    """A lock, or a part of one, less these packages. The result is only fit to be preferred."""
    changes: dict[str, object] = {}
    for field, value in model:
        if isinstance(value, BaseModel):
            changes[field] = without_pins(value, names)
        elif isinstance(value, tuple):
            changes[field] = tuple(each for each in value if not _is_named(each, names))
    return model.model_copy(update=changes)


def _is_named(item: object, names: Container[str]) -> bool:
    return isinstance(item, LockedFile | SourceBuild) and canonicalize_name(item.name) in names
