"""The build requirements of packages that are built from source."""

from collections.abc import Iterator
from dataclasses import replace

from packaging.utils import canonicalize_name

from jaxbake.compat.components import STACK
from jaxbake.compat.versions import numbers
from jaxbake.pins.requirements import applies
from jaxbake.resolve.environment.conflicts import Conflict
from jaxbake.resolve.environment.request import Request
from jaxbake.resolve.refusal import refusal
from jaxbake.resolve.wheels.constraint import Constraint
from jaxbake.resolve.wheels.dates import tool_floors
from jaxbake.resolve.wheels.finder import Distribution
from jaxbake.resolve.wheels.metadata import valid_requirements
from jaxbake.resolve.wheels.resolver import Resolution
from jaxbake.sources.source_metadata import SourceMetadata

# What a backend asks for only once it runs, and so is written in no file.
_ASKED_LATER = {
    "setuptools": ["wheel"],
    "scikit-build-core": ["cmake", "ninja"],
    "meson-python": ["ninja", "patchelf"],
}
_STANDS_FOR_NUMPY = "oldest-supported-numpy"


def check_files(request: Request, resolution: Resolution) -> None:
    """Refuse a source whose build tools do not resolve, and a file without the project's hash."""
    for name, dist in resolution.items():
        if dist.is_source:
            build_tools(request, dist, resolution)
        pin, client = request.target.pin(name), request.session.client
        if pin and pin.hashes and pin.version == str(dist.version):
            if (dist.link.sha256 or client.hash_and_size(dist.link)[0]) in pin.hashes:
                continue
            raise refusal(
                "project-hash",
                f"{dist.link.file} on your sources has none of the hashes that the project gives.",
                [name],
                "Name the source that the project uses in `indexes` or `find_links`.",
                "the project's file",
            )


def check_tools_exist(request: Request, resolution: Resolution) -> None:
    """Before the stack is chosen, refuse build requirements that fail whatever it is."""
    target = replace(request.target, project=None, overrides=(), wheels_only=True)
    for dist in filter(lambda each: each.is_source, resolution.values()):
        needed = [c for c in _build_requirements(request, dist) if not STACK.fullmatch(c.package)]
        replace(request, target=target).require(needed)


def build_tools(request: Request, dist: Distribution, resolution: Resolution) -> Resolution:
    """The wheels that building `dist` needs beside the image's own. Raises Refusal."""
    image = {name: str(each.version) for name, each in resolution.items()}
    stack = {name: version for name, version in image.items() if STACK.fullmatch(name)}
    # Whatever release a source asks to be built against, it has to run with the image's.
    needed = [each for each in _build_requirements(request, dist) if each.package not in stack]
    needed += [Constraint(f"{n}=={v}", f"The image has {n} {v}", False) for n, v in stack.items()]
    if "torch" in stack and numbers(stack["torch"]) < (2, 2):
        needed.append(Constraint("setuptools<70", "torch before 2.2 needs it to build", False))
    needed += tool_floors(request.target)
    # The project's pins of the stack stay, since only the project may know where those files are.
    project = request.target.project and request.target.project.only(stack)
    target = replace(request.target, project=project, overrides=(), wheels_only=True)
    tools = request.session.resolver.resolve(target, needed, {**request.old, **image})
    if tools is None:
        raise Conflict(request.session, target, needed)
    return {
        name: tool
        for name, tool in tools.items()
        if name not in stack
        if image.get(name) != str(tool.version) or resolution[name].is_source
    }


def metadata_of_source(request: Request, dist: Distribution) -> SourceMetadata:
    checkout = request.target.checkout(dist.name)
    return checkout.metadata if checkout else request.session.client.source_metadata(dist.link)


def _build_requirements(request: Request, dist: Distribution) -> Iterator[Constraint]:
    target, release = request.target, f"{dist.name} {dist.version}"
    for needed in valid_requirements(metadata_of_source(request, dist)["build_requires"]):
        name = canonicalize_name(needed.name)
        if applies(needed, target.python, target.platform) and name != _STANDS_FOR_NUMPY:
            needed.marker = needed.url = None
            for text in (str(needed), *_ASKED_LATER.get(name, ())):
                reason = f"{release} is built from source, which takes {text}"
                yield Constraint(text, reason, source=f"the source of {release}")
