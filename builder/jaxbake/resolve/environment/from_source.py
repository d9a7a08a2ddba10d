"""What building a package from its source takes, as the lock records it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from jaxbake.compat.components import STACK
from jaxbake.lock.model import SourceBuild, Wheel
from jaxbake.resolve.environment.conflicts import Conflict
from jaxbake.resolve.environment.request import Request
from jaxbake.resolve.refusal import refusal
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.wheels.finder import Distribution
from jaxbake.resolve.wheels.metadata import applies
from jaxbake.resolve.wheels.resolver import Constraint, Resolution
from jaxbake.sources.source_metadata import SourceMetadata

# What a backend asks for only once it runs, and so is written in no file.
_ASKED_LATER = {
    "setuptools": ["wheel"],
    "scikit-build-core": ["cmake", "ninja"],
    "meson-python": ["ninja", "patchelf"],
}
_STANDS_FOR_NUMPY = "oldest-supported-numpy"


def source_build(
    session: PlanSession,
    request: Request,
    dist: Distribution,
    resolution: Resolution,
    locked: Callable[[Distribution], Wheel],
) -> SourceBuild:
    checkout = request.target.project and request.target.project.checkouts.get(dist.name)
    tools = build_tools(session, request, dist, resolution)
    return SourceBuild(
        name=dist.name,
        version=str(dist.version),
        archive=None if checkout else locked(dist),
        commit=checkout.repository.revision if checkout else None,
        subdirectory=checkout.repository.subdirectory if checkout else "",
        tools=tuple(locked(tools[name]) for name in sorted(tools)),
        compiles=_statement(session, request, dist)["compiles"],
    )


def check_files(session: PlanSession, request: Request, resolution: Resolution) -> None:
    """Refuse a source that could not be built, and a file that is not the project's."""
    pins = request.target.project.pins if request.target.project else {}
    for name, dist in resolution.items():
        if dist.is_source:
            build_tools(session, request, dist, resolution)
        pin = pins.get(name)
        if pin and pin.hashes and pin.version == str(dist.version):
            if (dist.link.sha256 or session.client.hash_and_size(dist.link)[0]) in pin.hashes:
                continue
            raise refusal(
                "project-hash",
                f"{dist.link.file} on your sources has none of the hashes that the project gives.",
                [name],
                "Name the source that the project uses in `indexes` or `find_links`.",
                "the project's file",
            )


def check_tools_exist(session: PlanSession, request: Request, resolution: Resolution) -> None:
    """Before the stack is known: refuse build requirements that no stack could help."""
    target = replace(request.target, project=None, overrides=(), wheels_only=True)
    for dist in filter(lambda each: each.is_source, resolution.values()):
        constraints = [
            d for d in _build_requirements(session, request, dist) if not STACK.fullmatch(d.package)
        ]
        if session.resolver.resolve(target, constraints) is None:
            raise Conflict(session, target, constraints)


def build_tools(
    session: PlanSession, request: Request, dist: Distribution, resolution: Resolution
) -> Resolution:
    """The wheels that its build needs beside the image's own. Raises Refusal."""
    stack = {name: each for name, each in resolution.items() if STACK.fullmatch(name)}
    # Whatever release a source asks to be built against, it has to run with the image's.
    constraints = [d for d in _build_requirements(session, request, dist) if d.package not in stack]
    constraints += [
        Constraint(f"{name}=={each.version}", f"The image has {name} {each.version}", False)
        for name, each in stack.items()
    ]
    if "torch" in stack and stack["torch"].version.release < (2, 2):
        constraints.append(Constraint("setuptools<70", "torch before 2.2 needs it to build", False))
    target = replace(request.target, project=None, overrides=())
    if own := request.target.project:  # the stack may come from where only the project names
        target = replace(target, project=own.only(stack))
    wheels_only = replace(target, wheels_only=True)
    image = {name: str(each.version) for name, each in resolution.items()}
    tools = session.resolver.resolve(wheels_only, constraints, {**request.old, **image})
    if tools is None:
        raise Conflict(session, wheels_only, constraints)
    return {
        name: tool
        for name, tool in tools.items()
        if name not in stack
        if image.get(name) != str(tool.version) or resolution[name].is_source
    }


def _statement(session: PlanSession, request: Request, dist: Distribution) -> SourceMetadata:
    checkout = request.target.project and request.target.project.checkouts.get(dist.name)
    return checkout.source_metadata if checkout else session.client.source_metadata(dist.link)


def _build_requirements(
    session: PlanSession, request: Request, dist: Distribution
) -> Iterator[Constraint]:
    for line in _statement(session, request, dist)["build_requires"]:
        try:
            needed = Requirement(line)
        except InvalidRequirement:
            continue
        name = canonicalize_name(needed.name)
        if applies(needed, request.target.python) and name != _STANDS_FOR_NUMPY:
            needed.marker = needed.url = None
            for text in (str(needed), *_ASKED_LATER.get(name, ())):
                reason = f"{dist.name} {dist.version} is built from source, which takes {text}"
                yield Constraint(text, reason, source=f"the source of {dist.name} {dist.version}")
