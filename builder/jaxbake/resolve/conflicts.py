"""Why demands do not resolve: the fewest that collide, traced to the package they collide on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

from packaging.utils import canonicalize_name

from jaxbake.compat import Finding
from jaxbake.net.addresses import redact
from jaxbake.resolve.dependencies import requirements_of
from jaxbake.resolve.offers import BUILT_PER_CUDA, Offer, Target
from jaxbake.resolve.refusal import Refusal
from jaxbake.resolve.resolver import Demand, overridden
from jaxbake.resolve.session import Session

_DEEPEST = 12


@dataclass(frozen=True)
class Claim:
    """A demand, or what one leads to through the metadata of the packages in `chain`."""

    demand: Demand
    origin: Demand
    chain: tuple[Offer, ...] = ()

    def __str__(self) -> str:
        if not self.chain:
            return self.origin.reason.rstrip(".")
        first, *rest = (f"{offer.name} {offer.version}" for offer in self.chain)
        path = ", which requires ".join([*rest, self.demand.text])
        return f"{self.origin.reason.rstrip('.')}, and {first} requires {path}"


class Conflict(Refusal):
    """Demands that do not resolve."""

    def __init__(self, session: Session, target: Target, demands: Sequence[Demand]) -> None:
        super().__init__(lambda: [conflict_finding(session, target, self.claims)])
        self._question = session, target, demands

    @cached_property
    def claims(self) -> list[Claim]:
        return smallest_conflict(*self._question)


def smallest_conflict(session: Session, target: Target, demands: Sequence[Demand]) -> list[Claim]:
    """Claims that cannot all hold, on one package wherever they can be traced that far."""

    def fails(claims: Sequence[Claim]) -> bool:
        return session.resolver.resolve(target, [claim.demand for claim in claims]) is None

    claims = [Claim(demand, demand) for demand in demands]
    if direct := _direct(session, target, claims):
        return direct
    claims = _irreducible(fails, [], claims)
    for _ in range(_DEEPEST):
        if direct := _direct(session, target, claims):
            return direct
        opened = _opened(session, target, claims)
        if direct := _direct(session, target, opened):
            return direct
        if not fails(opened):
            break
        claims = _irreducible(fails, [], opened)
    return claims


def conflict_finding(session: Session, target: Target, claims: Sequence[Claim]) -> Finding:
    names = [name for c in claims for name in (*(o.name for o in c.chain), c.demand.package)]
    culprits = tuple(dict.fromkeys(names))
    cited = [f"metadata of {offer.name} {offer.version}" for c in claims for offer in c.chain]
    cited += [claim.origin.source for claim in claims if claim.origin.source]
    source = "; ".join(dict.fromkeys(cited)) or "the package index"
    if len(claims) == 1:
        lack, fix, blames_python = _lack(session, target, claims[0].demand)
        culprits += ("python",) * blames_python
        return Finding("no-wheel", "error", f"{claims[0]}, but {lack}.", culprits, fix, source)
    packages = " and ".join(dict.fromkeys(claim.demand.package for claim in claims))
    sides = " ".join(f"({number}) {claim}." for number, claim in enumerate(claims, 1))
    message = f"These demands on {packages} collide on Python {_minor(target)}: {sides}"
    fix = "Loosen one of them in the entry."
    if any(claim.origin.package == "torch" for claim in claims):
        fix = "Loosen one of them, or give torch its own environment with `torch_mode: separate`."
    rule = next((claim.origin.rule for claim in claims if claim.origin.rule), "demands-collide")
    return Finding(rule, "error", message, culprits, fix, source)


def _fitting(session: Session, target: Target, claims: Sequence[Claim]) -> list[Offer]:
    offers = session.offers.of(target, claims[0].demand.package)
    return [
        offers[version]
        for version in sorted(offers)
        if all(claim.demand.admits(version) for claim in claims)
    ]


def _direct(session: Session, target: Target, claims: Sequence[Claim]) -> list[Claim]:
    """The fewest claims on one installed package that leave it no release."""
    for package in dict.fromkeys(c.demand.package for c in claims if c.demand.installs):
        about = [claim for claim in claims if claim.demand.package == package]
        if not _fitting(session, target, about):
            groups = (group for size in (1, 2, 3) for group in combinations(about, size))
            return list(next((g for g in groups if not _fitting(session, target, g)), about))
    return []


def _opened(session: Session, target: Target, claims: Sequence[Claim]) -> list[Claim]:
    """Put the requirements of one of its releases in the place of each installed package."""
    result = []
    for claim in claims:
        result.append(replace(claim, demand=replace(claim.demand, installs=False)))
        if not claim.demand.installs:
            continue
        about = [other for other in claims if other.demand.package == claim.demand.package]
        offers = _fitting(session, target, about)
        offers = [offer for offer in offers if not offer.version.is_prerelease] or offers
        # Above a floor, the oldest release asks the least.
        offer = offers[0 if ">" in claim.demand.text else -1]
        extras = claim.demand.requirement.extras
        result += [
            Claim(Demand(str(needed), ""), claim.origin, (*claim.chain, offer))
            for needed in requirements_of(session.catalog, offer, target.python, extras)
            if not needed.url and canonicalize_name(needed.name) not in overridden(target)
        ]
    return result


def _irreducible(
    fails: Callable[[Sequence[Claim]], bool], given: list[Claim], claims: list[Claim]
) -> list[Claim]:
    """Junker's QuickXplain: the part of `claims` that fails with `given`, in few resolutions."""
    if len(claims) == 1:
        return claims
    first, second = claims[: len(claims) // 2], claims[len(claims) // 2 :]
    kept = [] if fails(given + first) else _irreducible(fails, given + first, second)
    if kept and fails(given + kept):
        return kept
    return _irreducible(fails, given + kept, first) + kept


def _lack(session: Session, target: Target, demand: Demand) -> tuple[str, str, bool]:
    """What the sources lack, the fix, and whether another Python might help."""
    name, wanted = demand.package, demand.requirement.specifier
    files = session.offers.files(target, name)
    links = [link for _, link in files]
    releases = session.offers.releases(target, name)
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
    if _fitting(session, target, [Claim(demand, demand)]):
        return "its own requirements cannot be met", f"Choose another release of {name}.", False
    lack = f"no such {name} has a wheel for Python {_minor(target)} and glibc {target.glibc}"
    return lack, f"Choose another Python, or another release of {name}.", True


def _minor(target: Target) -> str:
    return ".".join(target.python.split(".")[:2])
