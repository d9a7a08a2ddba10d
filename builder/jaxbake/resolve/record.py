"""A resolution as the lock records it: files, and why each held package is held."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from packaging.utils import canonicalize_name

from jaxbake.compat import Finding
from jaxbake.errors import OutsideTrouble
from jaxbake.lock.model import Environment, Wheel
from jaxbake.net.addresses import redact
from jaxbake.resolve.demands import Order
from jaxbake.resolve.dependencies import extras_of, requirements_of
from jaxbake.resolve.from_source import source_build
from jaxbake.resolve.offers import Offer, Target
from jaxbake.resolve.refusal import sentence
from jaxbake.resolve.resolver import Demand, Resolution, overridden
from jaxbake.resolve.session import Session
from jaxbake.threads import side_by_side


def record(
    session: Session, order: Order, resolution: Resolution, demands: Sequence[Demand]
) -> Environment:
    def locked(offer: Offer) -> Wheel:
        sha256, size = session.catalog.hash_and_size(offer.link)
        return Wheel(
            name=offer.name,
            version=str(offer.version),
            file=offer.link.file,
            sha256=sha256,
            size=size,
            source=offer.source.label,
        )

    offers = [resolution[name] for name in sorted(resolution)]
    reasons = {o.name: next(_reasons(session, order, o, resolution, demands), "") for o in offers}
    held = {name: sentence(reason) for name, reason in reasons.items() if reason}
    return Environment(
        wheels=tuple(side_by_side(locked, [o for o in offers if not o.is_source], 4)),
        held=held,
        from_source=tuple(
            source_build(session, order, offer, resolution, locked)
            for offer in offers
            if offer.is_source
        ),
        overridden=tuple(sorted(overridden(order.target))),
    )


def source_warnings(session: Session, order: Order, resolution: Resolution) -> Iterator[Finding]:
    """No source takes a package from another in silence."""
    for name, offer in sorted(resolution.items()):
        checkout = order.target.project and order.target.project.checkouts.get(name)
        if checkout and checkout.trouble:
            message = (
                f"{name} is locked at its commit, but with the usual build backends in place of "
                f"its own build requirements, which could not be read. {checkout.trouble}"
            )
            fix = "`build` needs that repository. Where it answers, run `jaxbake lock --upgrade`."
            yield Finding("git-unread", "warning", message, (name,), fix, "the project's file")
        if offer.link.yanked:
            message = (
                f"{name} {offer.version} is yanked, and locked only because the entry pins it."
            )
            fix = "Choose another release."
            yield Finding("yanked", "warning", message, (name,), fix, "the package index")
        if rival := _rival(session, order.target, offer):
            why = " because `packages` names it" if name in order.target.named else ""
            message = (
                f"{name} comes from {redact(offer.source.url)}{why}, "
                f"though {rival} has a package of that name too."
            )
            fix = "If you meant the other, remove it from the source that won."
            yield Finding("added-source", "warning", message, (name,), fix, "the matrix entry")


def extra_warnings(session: Session, order: Order, resolution: Resolution) -> Iterator[Finding]:
    """A misspelt extra installs nothing, and the resolver lets that pass."""
    for demand in order.packages:
        offer = resolution.get(demand.package)
        if not (offer and demand.requirement.extras):
            continue
        known = sorted(map(canonicalize_name, extras_of(session.catalog, offer)))
        for extra in sorted(set(map(canonicalize_name, demand.requirement.extras)) - set(known)):
            message = f"{offer.name} {offer.version} has no extra `{extra}`, so it brings nothing."
            fix = f"Its extras: {', '.join(known)}." if known else "It has none: leave that out."
            yield Finding("unknown-extra", "warning", message, (offer.name,), fix, "its metadata")


def _rival(session: Session, target: Target, offer: Offer) -> str | None:
    """Another source that has the package which an added one serves."""
    routes, name = target.routes, offer.name
    pin = target.project.pins.get(name) if target.project else None
    is_vouched_for = pin and pin.hashes and target.pins(name, offer.version)
    is_chosen_build = any(name in build.packages for build in target.builds)
    if offer.source not in routes.added or is_vouched_for or is_chosen_build:
        return None
    if session.offers.listed(routes.main, name):
        return "your main index"
    for source in routes.added:
        with suppress(OutsideTrouble):  # the lock needs nothing from it
            if source != offer.source and session.offers.listed([source], name):
                return redact(source.url)
    return None


def _reasons(
    session: Session, order: Order, offer: Offer, resolution: Resolution, demands: Sequence[Demand]
) -> Iterator[str]:
    """Why this is not the newest release that fits the image's Python, the best reason first."""
    offers = session.offers.of(order.target, offer.name)
    newer = [
        v for v in offers if v > offer.version and not (v.is_prerelease or offers[v].link.yanked)
    ]
    own = [demand for demand in demands if demand.package == offer.name]
    yield from (demand.reason for demand in own if demand.holds)
    if not newer:
        return
    yield from (demand.reason for demand in own if not demand.admits(min(newer)))
    python, catalog = order.target.python, session.catalog
    for other in sorted(resolution.values(), key=lambda each: each.name):
        for needed in requirements_of(catalog, other, python):
            if canonicalize_name(needed.name) == offer.name and min(newer) not in needed.specifier:
                yield f"{other.name} {other.version} requires {needed}"
    if order.old.get(offer.name) == str(offer.version):
        yield "It is kept from the earlier lock, until `jaxbake lock --upgrade`"
    for needed in requirements_of(catalog, offers[min(newer)], python):
        have = resolution.get(canonicalize_name(needed.name))
        if have and not needed.specifier.contains(have.version, prereleases=True):
            yield f"{offer.name} {min(newer)} requires {needed}"
    yield "It is the newest release that resolves with the rest"
