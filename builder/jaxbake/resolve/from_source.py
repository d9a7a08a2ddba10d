"""What building a package from its source takes, as the lock records it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from jaxbake.compat.components import STACK
from jaxbake.lock.model import SourceBuild, Wheel
from jaxbake.resolve.conflicts import Conflict
from jaxbake.resolve.demands import Order
from jaxbake.resolve.dependencies import applies
from jaxbake.resolve.offers import Offer
from jaxbake.resolve.refusal import refusal
from jaxbake.resolve.resolver import Demand, Resolution
from jaxbake.resolve.session import Session
from jaxbake.sources.source_archives import Statement

# What a backend asks for only once it runs, and so is written in no file.
_ASKED_LATER = {
    "setuptools": ["wheel"],
    "scikit-build-core": ["cmake", "ninja"],
    "meson-python": ["ninja", "patchelf"],
}
_STANDS_FOR_NUMPY = "oldest-supported-numpy"


def source_build(
    session: Session,
    order: Order,
    offer: Offer,
    resolution: Resolution,
    locked: Callable[[Offer], Wheel],
) -> SourceBuild:
    checkout = order.target.project and order.target.project.checkouts.get(offer.name)
    tools = build_tools(session, order, offer, resolution)
    return SourceBuild(
        name=offer.name,
        version=str(offer.version),
        archive=None if checkout else locked(offer),
        commit=checkout.repository.revision if checkout else None,
        subdirectory=checkout.repository.subdirectory if checkout else "",
        tools=tuple(locked(tools[name]) for name in sorted(tools)),
        compiles=_statement(session, order, offer)["compiles"],
    )


def check_files(session: Session, order: Order, resolution: Resolution) -> None:
    """Refuse a source that could not be built, and a file that is not the project's."""
    pins = order.target.project.pins if order.target.project else {}
    for name, offer in resolution.items():
        if offer.is_source:
            build_tools(session, order, offer, resolution)
        pin = pins.get(name)
        if pin and pin.hashes and pin.version == str(offer.version):
            if (offer.link.sha256 or session.catalog.hash_and_size(offer.link)[0]) in pin.hashes:
                continue
            raise refusal(
                "project-hash",
                f"{offer.link.file} on your sources has none of the hashes that the project gives.",
                [name],
                "Name the source that the project uses in `indexes` or `find_links`.",
                "the project's file",
            )


def check_tools_exist(session: Session, order: Order, resolution: Resolution) -> None:
    """Before the stack is known: refuse build requirements that no stack could help."""
    target = replace(order.target, project=None, overrides=(), wheels_only=True)
    for offer in filter(lambda each: each.is_source, resolution.values()):
        demands = [d for d in _demands(session, order, offer) if not STACK.fullmatch(d.package)]
        if session.resolver.resolve(target, demands) is None:
            raise Conflict(session, target, demands)


def build_tools(session: Session, order: Order, offer: Offer, resolution: Resolution) -> Resolution:
    """The wheels that its build needs beside the image's own. Raises Refusal."""
    stack = {name: each for name, each in resolution.items() if STACK.fullmatch(name)}
    # Whatever release a source asks to be built against, it has to run with the image's.
    demands = [d for d in _demands(session, order, offer) if d.package not in stack]
    demands += [
        Demand(f"{name}=={each.version}", f"The image has {name} {each.version}", False)
        for name, each in stack.items()
    ]
    if "torch" in stack and stack["torch"].version.release < (2, 2):
        demands.append(Demand("setuptools<70", "torch before 2.2 needs it to build", False))
    target = replace(order.target, project=None, overrides=())
    if own := order.target.project:  # the stack may come from where only the project names
        target = replace(target, project=own.only(stack))
    wheels_only = replace(target, wheels_only=True)
    image = {name: str(each.version) for name, each in resolution.items()}
    tools = session.resolver.resolve(wheels_only, demands, {**order.old, **image})
    if tools is None:
        raise Conflict(session, wheels_only, demands)
    return {
        name: tool
        for name, tool in tools.items()
        if name not in stack
        if image.get(name) != str(tool.version) or resolution[name].is_source
    }


def _statement(session: Session, order: Order, offer: Offer) -> Statement:
    checkout = order.target.project and order.target.project.checkouts.get(offer.name)
    return checkout.statement if checkout else session.catalog.statement(offer.link)


def _demands(session: Session, order: Order, offer: Offer) -> Iterator[Demand]:
    for line in _statement(session, order, offer)["build_requires"]:
        try:
            needed = Requirement(line)
        except InvalidRequirement:
            continue
        name = canonicalize_name(needed.name)
        if applies(needed, order.target.python) and name != _STANDS_FOR_NUMPY:
            needed.marker = needed.url = None
            for text in (str(needed), *_ASKED_LATER.get(name, ())):
                reason = f"{offer.name} {offer.version} is built from source, which takes {text}"
                yield Demand(text, reason, source=f"the source of {offer.name} {offer.version}")
