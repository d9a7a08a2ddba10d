"""The wheels that building an application's package takes. They are in no lock and no image."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pydantic import TypeAdapter

from jaxbake.cache.stamps import keep
from jaxbake.compat.components import STACK
from jaxbake.compat.versions import minor_of
from jaxbake.errors import CheckFailed
from jaxbake.files import write_atomically
from jaxbake.limits import read_record
from jaxbake.lock.model import Lock, Wheel
from jaxbake.matrix import Cell
from jaxbake.pins.requirements import applies
from jaxbake.places import cache_dir
from jaxbake.resolve.base import UNKNOWN_GLIBC
from jaxbake.resolve.candidates.cells import listing_target
from jaxbake.resolve.session import open_session
from jaxbake.resolve.wheels.constraint import Constraint
from jaxbake.resolve.wheels.dates import tool_floors
from jaxbake.resolve.wheels.metadata import valid_requirements

_WHEELS = TypeAdapter(list[Wheel])


def resolve_build_tools(cell: Cell, lock: Lock, requires: Sequence[str]) -> list[Wheel]:
    """Those that the image lacks. The answer is kept, so that a rebuild needs no network."""
    python, image = minor_of(lock.python.version), lock.main.versions
    wanted = [
        requirement
        for requirement in valid_requirements(list(requires))
        if applies(requirement, python, lock.platform) and not _is_met(requirement, image)
    ]
    if not wanted:
        return []
    asked = [python, lock.architecture, image, cell.indexes, cell.find_links, cell.as_of, requires]
    memo = cache_dir() / "metadata/build-tools-v1" / _checksum(asked)
    with suppress(OSError, ValueError):
        keep(memo)
        return _WHEELS.validate_json(read_record(memo))
    tools = _resolve(cell, lock, wanted)
    write_atomically(memo, _WHEELS.dump_json(tools))
    return tools


def _is_met(requirement: Requirement, image: dict[str, str]) -> bool:
    """Whatever release of the stack a package asks to be built against, it runs with this one."""
    name = canonicalize_name(requirement.name)
    if name == "oldest-supported-numpy" or (name in image and STACK.fullmatch(name)):
        return True
    is_there = name in image and requirement.specifier.contains(image[name], prereleases=True)
    return is_there and not requirement.extras


def _resolve(cell: Cell, lock: Lock, wanted: list[Requirement]) -> list[Wheel]:
    image = lock.main.versions
    for requirement in wanted:
        requirement.marker = requirement.url = None
    stack = [Constraint(f"{n}=={v}", installs=False) for n, v in image.items() if n == "numpy"]
    with open_session() as session:
        target = listing_target(session, cell, UNKNOWN_GLIBC)
        named = target.named | {canonicalize_name(requirement.name) for requirement in wanted}
        target = replace(target, python=minor_of(lock.python.version), named=named)
        constraints = [*(Constraint(str(requirement)) for requirement in wanted), *stack]
        constraints += tool_floors(target)
        found = session.resolver.resolve(replace(target, wheels_only=True), constraints, image)
        if found is None:
            raise CheckFailed(
                f"The build requirements of `source` cannot be had as wheels for Python "
                f"{target.python}: {', '.join(map(str, wanted))}.",
                "Check them in its pyproject.toml, or name their source in `indexes` or "
                "`find_links`. One that has no wheel can be built by naming it in `packages`.",
            )
        tools = []
        for name, dist in found.items():
            version, file = str(dist.version), dist.link.file
            if image.get(name) != version and not (name in image and STACK.fullmatch(name)):
                sha256, size = session.client.hash_and_size(dist.link)
                tools.append(Wheel(name=name, version=version, file=file, sha256=sha256, size=size))
        return tools


def _checksum(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
