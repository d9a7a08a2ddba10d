"""A resolved environment as the lock records it, and the warnings about it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from packaging.utils import canonicalize_name

from jaxbake.compat import Finding
from jaxbake.errors import OutsideTrouble
from jaxbake.lock.model import Environment, SourceBuild, Wheel
from jaxbake.matrix.wording import listing
from jaxbake.net.addresses import without_login
from jaxbake.resolve.environment.from_source import build_tools, metadata_of_source
from jaxbake.resolve.environment.request import Request, Resolved
from jaxbake.resolve.refusal import sentence
from jaxbake.resolve.wheels.constraint import overridden
from jaxbake.resolve.wheels.finder import Distribution, Finder, WheelTarget
from jaxbake.resolve.wheels.resolver import Resolution
from jaxbake.threads import side_by_side


def record_environment(resolved: Resolved) -> Environment:
    request, resolution = resolved.request, resolved.resolution

    def locked(dist: Distribution) -> Wheel:
        sha256, size = request.session.client.hash_and_size(dist.link)
        return Wheel(
            name=dist.name,
            version=str(dist.version),
            file=dist.link.file,
            sha256=sha256,
            size=size,
            source=dist.source.label,
        )

    def source_build(dist: Distribution) -> SourceBuild:
        checkout, tools = request.target.checkout(dist.name), build_tools(request, dist, resolution)
        return SourceBuild(
            name=dist.name,
            version=str(dist.version),
            archive=None if checkout else locked(dist),
            commit=checkout.repository.revision if checkout else None,
            subdirectory=checkout.repository.subdirectory if checkout else "",
            tools=tuple(locked(tools[name]) for name in sorted(tools)),
            compiles=metadata_of_source(request, dist)["compiles"],
        )

    dists = [resolution[name] for name in sorted(resolution)]
    reasons = {dist.name: next(_why_held(resolved, dist), "") for dist in dists}
    return Environment(
        wheels=tuple(side_by_side(locked, [dist for dist in dists if not dist.is_source], 4)),
        held={name: sentence(reason) for name, reason in reasons.items() if reason},
        from_source=tuple(source_build(dist) for dist in dists if dist.is_source),
        overridden=tuple(sorted(overridden(request.target))),
    )


def environment_warnings(request: Request, resolution: Resolution) -> Iterator[Finding]:
    finder, target = request.session.finder, request.target
    for name, dist in sorted(resolution.items()):
        if (checkout := target.checkout(name)) and checkout.trouble:
            message = (
                f"{name} is locked at its commit, but with the usual build backends in place of "
                f"its own build requirements, which could not be read. {checkout.trouble}"
            )
            fix = "`build` needs that repository. Where it answers, run `jaxbake lock --upgrade`."
            yield Finding("git-unread", "warning", message, (name,), fix, "the project's file")
        if dist.link.yanked:
            who = "`packages`" if name in target.named else "the project"
            message = f"{name} {dist.version} is yanked, and locked only because {who} pins it."
            fix = "Choose another release."
            yield Finding("yanked", "warning", message, (name,), fix, "the package index")
        if rival := _shadowed_source(finder, target, dist):
            why = " because `packages` names it" if name in target.named else ""
            message = (
                f"{name} comes from {dist.source.url}{why}, "
                f"though {rival} has a package of that name too."
            )
            fix = "If you meant the other, remove it from the source that won."
            yield Finding("added-source", "warning", message, (name,), fix, "the matrix entry")
    for constraint in request.packages:  # uv accepts a misspelt extra, which installs nothing
        name, asked = constraint.package, set(map(canonicalize_name, constraint.requirement.extras))
        if not asked or name not in resolution:
            continue
        dist = resolution[name]
        known = sorted(map(canonicalize_name, finder.extras(dist)))
        for extra in sorted(asked - set(known)):
            message = f"{name} {dist.version} has no extra `{extra}`, so it brings nothing."
            fix = f"Its extras: {', '.join(known)}." if known else "It has none: leave that out."
            yield Finding("unknown-extra", "warning", message, (name,), fix, "its metadata")


def date_warnings(request: Request, resolution: Resolution) -> Iterator[Finding]:
    """Where the environment is not, or may not be, as of the entry's day."""
    if not (day := request.target.as_of):
        return
    dists = [resolution[name] for name in sorted(resolution)]
    if late := [dist for dist in dists if dist.is_after(day)]:
        message = f"A rule or a pin demands uploads from after `as_of` {day}: {_releases(late)}."
        fix = "Nothing is needed. `plan --explain` says what holds each package."
        yield Finding("after-as-of", "warning", message, _names(late), fix, "the package index")
    # A build of JAX or torch goes by its release on the index, and a commit has no upload.
    fixed = {name for build in request.target.builds for name in build.packages}
    undated = [d for d in dists if not d.uploaded and d.source.url and d.name not in fixed]
    for source in dict.fromkeys(dist.source for dist in undated):
        own = [dist for dist in undated if dist.source == source]
        message = (
            f"{without_login(source.url)} gives no upload times, so `as_of` {day} does not hold "
            f"for what comes from it: {_releases(own)}."
        )
        fix = "Use an index that gives them, as PyPI does, or cap those packages in `packages`."
        yield Finding("undated-source", "warning", message, _names(own), fix, "the matrix entry")


def _names(dists: Sequence[Distribution]) -> tuple[str, ...]:
    return tuple(dist.name for dist in dists)


def _releases(dists: Sequence[Distribution]) -> str:
    return listing(f"{dist.name} {dist.version}" for dist in dists)


def _shadowed_source(finder: Finder, target: WheelTarget, dist: Distribution) -> str | None:
    """Another source that has the package, where an added source serves it."""
    routes, name, pin = target.routes, dist.name, target.pin(dist.name)
    has_pinned_hash = pin and pin.hashes and target.pins(name, dist.version)
    is_chosen_build = any(name in build.packages for build in target.builds)
    if dist.source not in routes.added or has_pinned_hash or is_chosen_build:
        return None
    if finder.listed(target, routes.main, name):
        return "your main index"
    for source in routes.added:
        with suppress(OutsideTrouble):  # the lock needs nothing from it
            if source != dist.source and finder.listed(target, [source], name):
                return source.url
    return None


def _why_held(resolved: Resolved, dist: Distribution) -> Iterator[str]:
    """Why this is not the newest release that fits the image's Python, the best reason first."""
    request, resolution = resolved.request, resolved.resolution
    dists = request.find(dist.name)
    newer = [v for v in dists if v > dist.version and not (v.is_prerelease or dists[v].link.yanked)]
    own = [each for each in resolved.constraints if each.package == dist.name]
    yield from (each.reason for each in own if each.recorded)
    yield from (each.reason for each in own if each.holds)
    if not newer:
        return
    yield from (each.reason for each in own if not each.admits(min(newer)))
    if dists[min(newer)].is_after(day := request.target.as_of):
        yield f"{dist.name} {min(newer)} is of {dists[min(newer)].uploaded}, after `as_of` {day}"
    for _, other in sorted(resolution.items()):
        for needed in request.requirements(other):
            if canonicalize_name(needed.name) == dist.name and min(newer) not in needed.specifier:
                yield f"{other.name} {other.version} requires {needed}"
    if request.old.get(dist.name) == str(dist.version):
        yield "It is kept from the earlier lock, until `jaxbake lock --upgrade`"
    for needed in request.requirements(dists[min(newer)]):
        have = resolution.get(canonicalize_name(needed.name))
        if have and not needed.specifier.contains(have.version, prereleases=True):
            yield f"{dist.name} {min(newer)} requires {needed}"
    yield "It is the newest release that resolves with the rest"
