"""Why demands do not resolve: the fewest that collide, traced to the package they collide on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

from packaging.utils import canonicalize_name

from jaxbake.compat import Finding
from jaxbake.net.addresses import redact
from jaxbake.resolve.refusal import Refusal
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.wheels.finder import BUILT_PER_CUDA, Distribution, WheelTarget
from jaxbake.resolve.wheels.metadata import requirements_of
from jaxbake.resolve.wheels.resolver import Constraint, overridden

_DEEPEST = 12


@dataclass(frozen=True)
class Cause:
    """A demand, or what one leads to through the metadata of the packages in `chain`."""

    constraint: Constraint
    origin: Constraint
    chain: tuple[Distribution, ...] = ()

    def __str__(self) -> str:
        if not self.chain:
            return self.origin.reason.rstrip(".")
        first, *rest = (f"{dist.name} {dist.version}" for dist in self.chain)
        path = ", which requires ".join([*rest, self.constraint.text])
        return f"{self.origin.reason.rstrip('.')}, and {first} requires {path}"


class Conflict(Refusal):
    """Demands that do not resolve."""

    def __init__(
        self, session: PlanSession, target: WheelTarget, constraints: Sequence[Constraint]
    ) -> None:
        super().__init__(lambda: [conflict_finding(session, target, self.causes)])
        self._question = session, target, constraints

    @cached_property
    def causes(self) -> list[Cause]:
        return smallest_conflict(*self._question)


def smallest_conflict(
    session: PlanSession, target: WheelTarget, constraints: Sequence[Constraint]
) -> list[Cause]:
    """Claims that cannot all hold, on one package wherever they can be traced that far."""

    def fails(causes: Sequence[Cause]) -> bool:
        return session.resolver.resolve(target, [cause.constraint for cause in causes]) is None

    causes = [Cause(constraint, constraint) for constraint in constraints]
    if direct := _direct_conflict(session, target, causes):
        return direct
    causes = _minimal_conflict(fails, [], causes)
    for _ in range(_DEEPEST):
        if direct := _direct_conflict(session, target, causes):
            return direct
        opened = _expanded(session, target, causes)
        if direct := _direct_conflict(session, target, opened):
            return direct
        if not fails(opened):
            break
        causes = _minimal_conflict(fails, [], opened)
    return causes


def conflict_finding(session: PlanSession, target: WheelTarget, causes: Sequence[Cause]) -> Finding:
    names = [name for c in causes for name in (*(o.name for o in c.chain), c.constraint.package)]
    culprits = tuple(dict.fromkeys(names))
    cited = [f"metadata of {dist.name} {dist.version}" for c in causes for dist in c.chain]
    cited += [cause.origin.source for cause in causes if cause.origin.source]
    source = "; ".join(dict.fromkeys(cited)) or "the package index"
    if len(causes) == 1:
        lack, fix, blames_python = _what_is_missing(session, target, causes[0].constraint)
        culprits += ("python",) * blames_python
        return Finding("no-wheel", "error", f"{causes[0]}, but {lack}.", culprits, fix, source)
    packages = " and ".join(dict.fromkeys(cause.constraint.package for cause in causes))
    sides = " ".join(f"({number}) {cause}." for number, cause in enumerate(causes, 1))
    message = f"These demands on {packages} collide on Python {_minor(target)}: {sides}"
    fix = "Loosen one of them in the entry."
    if any(cause.origin.package == "torch" for cause in causes):
        fix = "Loosen one of them, or give torch its own environment with `torch_mode: separate`."
    rule = next((cause.origin.rule for cause in causes if cause.origin.rule), "demands-collide")
    return Finding(rule, "error", message, culprits, fix, source)


def _fitting(
    session: PlanSession, target: WheelTarget, causes: Sequence[Cause]
) -> list[Distribution]:
    dists = session.finder.find(target, causes[0].constraint.package)
    return [
        dists[version]
        for version in sorted(dists)
        if all(cause.constraint.admits(version) for cause in causes)
    ]


def _direct_conflict(
    session: PlanSession, target: WheelTarget, causes: Sequence[Cause]
) -> list[Cause]:
    """The fewest claims on one installed package that leave it no release."""
    for package in dict.fromkeys(c.constraint.package for c in causes if c.constraint.installs):
        about = [cause for cause in causes if cause.constraint.package == package]
        if not _fitting(session, target, about):
            groups = (group for size in (1, 2, 3) for group in combinations(about, size))
            return list(next((g for g in groups if not _fitting(session, target, g)), about))
    return []


def _expanded(session: PlanSession, target: WheelTarget, causes: Sequence[Cause]) -> list[Cause]:
    """Put the requirements of one of its releases in the place of each installed package."""
    result = []
    for cause in causes:
        result.append(replace(cause, constraint=replace(cause.constraint, installs=False)))
        if not cause.constraint.installs:
            continue
        about = [other for other in causes if other.constraint.package == cause.constraint.package]
        dists = _fitting(session, target, about)
        dists = [dist for dist in dists if not dist.version.is_prerelease] or dists
        # Above a floor, the oldest release asks the least.
        dist = dists[0 if ">" in cause.constraint.text else -1]
        extras = cause.constraint.requirement.extras
        result += [
            Cause(Constraint(str(needed), ""), cause.origin, (*cause.chain, dist))
            for needed in requirements_of(session.client, dist, target.python, extras)
            if not needed.url and canonicalize_name(needed.name) not in overridden(target)
        ]
    return result


def _minimal_conflict(
    fails: Callable[[Sequence[Cause]], bool], given: list[Cause], causes: list[Cause]
) -> list[Cause]:
    """Junker's QuickXplain: the part of `claims` that fails with `given`, in few resolutions."""
    if len(causes) == 1:
        return causes
    first, second = causes[: len(causes) // 2], causes[len(causes) // 2 :]
    kept = [] if fails(given + first) else _minimal_conflict(fails, given + first, second)
    if kept and fails(given + kept):
        return kept
    return _minimal_conflict(fails, given + kept, first) + kept


def _what_is_missing(
    session: PlanSession, target: WheelTarget, constraint: Constraint
) -> tuple[str, str, bool]:
    """What the sources lack, the fix, and whether another Python might help."""
    name, wanted = constraint.package, constraint.requirement.specifier
    files = session.finder.files(target, name)
    links = [link for _, link in files]
    releases = session.finder.releases(target, name)
    pin = target.project and target.project.pins.get(name)
    is_pinned = pin and pin.hashes and wanted.contains(pin.version or "0", prereleases=True)
    if is_pinned and not list(wanted.filter(releases, prereleases=True)):
        fix = "Add the source that the project uses to `indexes` or `find_links`."
        return f"your sources have no {name}{wanted} with a hash that the project gives", fix, False
    local = str(wanted).partition("+")[2]
    if name in BUILT_PER_CUDA and local and all(local != each.local for each in target.builds):
        fix = "Leave out the part from `+` on."
        return f"`cuda` and `torch_mode` choose the build of {name}, and give another", fix, False
    if not links:
        fix = "Check the spelling, or add its source to `indexes` or `find_links`."
        return f"your sources have no {name} for Linux on x86_64", fix, False
    if not releases and not any(link.file.endswith(".whl") for link in links):
        fix = "Build its wheel, and put that in a `find_links` folder."
        return f"{name} is published only as source, and this needs a wheel of it", fix, False
    if not list(wanted.filter(releases, prereleases=True)):
        newest = ", ".join([str(v) for v in releases if not v.is_prerelease][:4]) or "none"
        if (source := files[0][0]) in target.routes.added:
            lack = f"{name} is taken only from {redact(source.url)}, which has no {name}{wanted}"
            return lack, f"Remove {name} there, or choose one of its releases: {newest}.", False
        lack = f"your sources have no wheel of {name}{wanted} that is not yanked"
        return lack, f"Choose a release that they have. The newest: {newest}.", False
    if _fitting(session, target, [Cause(constraint, constraint)]):
        return "its own requirements cannot be met", f"Choose another release of {name}.", False
    lack = f"no such {name} has a wheel for Python {_minor(target)} and glibc {target.glibc}"
    return lack, f"Choose another Python, or another release of {name}.", True


def _minor(target: WheelTarget) -> str:
    return ".".join(target.python.split(".")[:2])
