"""A resolution as the lock records it: files, and why each held package is held."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from packaging.utils import canonicalize_name

from jaxbake.compat import Finding
from jaxbake.errors import OutsideTrouble
from jaxbake.lock.model import Environment, Wheel
from jaxbake.net.addresses import redact
from jaxbake.resolve.environment.from_source import source_build
from jaxbake.resolve.environment.request import Request
from jaxbake.resolve.refusal import sentence
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.wheels.finder import Distribution, WheelTarget
from jaxbake.resolve.wheels.metadata import extras_of, requirements_of
from jaxbake.resolve.wheels.resolver import Constraint, Resolution, overridden
from jaxbake.threads import side_by_side


def record_environment(
    session: PlanSession,
    request: Request,
    resolution: Resolution,
    constraints: Sequence[Constraint],
) -> Environment:
    def locked(dist: Distribution) -> Wheel:
        sha256, size = session.client.hash_and_size(dist.link)
        return Wheel(
            name=dist.name,
            version=str(dist.version),
            file=dist.link.file,
            sha256=sha256,
            size=size,
            source=dist.source.label,
        )

    dists = [resolution[name] for name in sorted(resolution)]
    reasons = {
        o.name: next(_reasons(session, request, o, resolution, constraints), "") for o in dists
    }
    held = {name: sentence(reason) for name, reason in reasons.items() if reason}
    return Environment(
        wheels=tuple(side_by_side(locked, [o for o in dists if not o.is_source], 4)),
        held=held,
        from_source=tuple(
            source_build(session, request, dist, resolution, locked)
            for dist in dists
            if dist.is_source
        ),
        overridden=tuple(sorted(overridden(request.target))),
    )


def source_warnings(
    session: PlanSession, request: Request, resolution: Resolution
) -> Iterator[Finding]:
    """No source takes a package from another in silence."""
    for name, dist in sorted(resolution.items()):
        checkout = request.target.project and request.target.project.checkouts.get(name)
        if checkout and checkout.trouble:
            message = (
                f"{name} is locked at its commit, but with the usual build backends in place of "
                f"its own build requirements, which could not be read. {checkout.trouble}"
            )
            fix = "`build` needs that repository. Where it answers, run `jaxbake lock --upgrade`."
            yield Finding("git-unread", "warning", message, (name,), fix, "the project's file")
        if dist.link.yanked:
            message = f"{name} {dist.version} is yanked, and locked only because the entry pins it."
            fix = "Choose another release."
            yield Finding("yanked", "warning", message, (name,), fix, "the package index")
        if rival := _rival(session, request.target, dist):
            why = " because `packages` names it" if name in request.target.named else ""
            message = (
                f"{name} comes from {redact(dist.source.url)}{why}, "
                f"though {rival} has a package of that name too."
            )
            fix = "If you meant the other, remove it from the source that won."
            yield Finding("added-source", "warning", message, (name,), fix, "the matrix entry")


def extra_warnings(
    session: PlanSession, request: Request, resolution: Resolution
) -> Iterator[Finding]:
    """A misspelt extra installs nothing, and the resolver lets that pass."""
    for constraint in request.packages:
        dist = resolution.get(constraint.package)
        if not (dist and constraint.requirement.extras):
            continue
        known = sorted(map(canonicalize_name, extras_of(session.client, dist)))
        for extra in sorted(
            set(map(canonicalize_name, constraint.requirement.extras)) - set(known)
        ):
            message = f"{dist.name} {dist.version} has no extra `{extra}`, so it brings nothing."
            fix = f"Its extras: {', '.join(known)}." if known else "It has none: leave that out."
            yield Finding("unknown-extra", "warning", message, (dist.name,), fix, "its metadata")


def _rival(session: PlanSession, target: WheelTarget, dist: Distribution) -> str | None:
    """Another source that has the package which an added one serves."""
    routes, name = target.routes, dist.name
    pin = target.project.pins.get(name) if target.project else None
    is_vouched_for = pin and pin.hashes and target.pins(name, dist.version)
    is_chosen_build = any(name in build.packages for build in target.builds)
    if dist.source not in routes.added or is_vouched_for or is_chosen_build:
        return None
    if session.finder.listed(routes.main, name):
        return "your main index"
    for source in routes.added:
        with suppress(OutsideTrouble):  # the lock needs nothing from it
            if source != dist.source and session.finder.listed([source], name):
                return redact(source.url)
    return None


def _reasons(
    session: PlanSession,
    request: Request,
    dist: Distribution,
    resolution: Resolution,
    constraints: Sequence[Constraint],
) -> Iterator[str]:
    """Why this is not the newest release that fits the image's Python, the best reason first."""
    dists = session.finder.find(request.target, dist.name)
    newer = [v for v in dists if v > dist.version and not (v.is_prerelease or dists[v].link.yanked)]
    own = [constraint for constraint in constraints if constraint.package == dist.name]
    yield from (constraint.reason for constraint in own if constraint.holds)
    if not newer:
        return
    yield from (constraint.reason for constraint in own if not constraint.admits(min(newer)))
    python, client = request.target.python, session.client
    for other in sorted(resolution.values(), key=lambda each: each.name):
        for needed in requirements_of(client, other, python):
            if canonicalize_name(needed.name) == dist.name and min(newer) not in needed.specifier:
                yield f"{other.name} {other.version} requires {needed}"
    if request.old.get(dist.name) == str(dist.version):
        yield "It is kept from the earlier lock, until `jaxbake lock --upgrade`"
    for needed in requirements_of(client, dists[min(newer)], python):
        have = resolution.get(canonicalize_name(needed.name))
        if have and not needed.specifier.contains(have.version, prereleases=True):
            yield f"{dist.name} {min(newer)} requires {needed}"
    yield "It is the newest release that resolves with the rest"
