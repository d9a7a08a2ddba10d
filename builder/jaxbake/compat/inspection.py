"""One pass of every rule over a stack."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from jaxbake.compat import lookup
from jaxbake.compat.claims import Demand, Problem
from jaxbake.compat.components import COMPONENTS, prose_name, wheel_name
from jaxbake.compat.lookup import PYTHONS
from jaxbake.compat.model import Stack
from jaxbake.compat.reading import Reading, readings
from jaxbake.compat.rules import RULES
from jaxbake.compat.versions import dotted, numbers, outside


@dataclass(frozen=True)
class Inspection:
    seen: Reading
    demands: tuple[Demand, ...]  # met or not
    problems: tuple[Problem, ...]  # errors first, then in the order of the rule book

    @property
    def errors(self) -> tuple[Problem, ...]:
        return tuple(problem for problem in self.problems if problem.severity == "error")

    def good_versions(self, demand: Demand) -> list[str]:
        """The known versions that meet `demand` and every hard demand beside it, oldest first."""
        peers = [other for other in self.demands if other.package == demand.package]
        known = {other.pin for other in peers if other.pin}
        if demand.subject == "python":
            known |= set(PYTHONS)
        elif demand.major and demand.subject in COMPONENTS:
            known |= set(lookup.component_versions(demand.subject, demand.major))
        binding = [demand, *(other for other in peers if other.severity == "error")]
        specifiers = [other.specifier for other in binding]
        if (build := self.seen.jax_build) and build.cuda_major == demand.major:
            specifiers.append(build.declares.get(demand.subject, ""))
        good = [v for v in known if not any(outside(v, specifier) for specifier in specifiers)]
        return sorted(good, key=numbers)


def inspect(stack: Stack) -> Inspection:
    """Where a listing fits several builds of JAX, it gets the benefit of the doubt."""
    return min(map(_inspect, readings(stack)), key=lambda inspection: len(inspection.errors))


def _inspect(seen: Reading) -> Inspection:
    demands: list[Demand] = []
    problems: list[Problem] = []
    for name, rule in RULES.items():
        missed: dict[tuple[str, str, str], dict[str, Demand]] = {}
        for claim in rule(seen):
            named = claim if claim.rule else replace(claim, rule=name)
            if isinstance(named, Problem):
                problems.append(named)
                continue
            demands.append(named)
            if outside(seen.version(named.subject, named.major), named.specifier):
                # Rows with one cause make one finding, in which the first speaks for a subject.
                group = missed.setdefault((named.rule, named.cause, str(named.major)), {})
                group.setdefault(named.subject, named)
        problems += [_missed(seen, [*group.values()]) for group in missed.values()]
    problems.sort(key=lambda problem: problem.severity != "error")
    return Inspection(seen, tuple(demands), tuple(problems))


def _missed(seen: Reading, group: list[Demand]) -> Problem:
    first = group[0]
    culprits = [
        wheel_name("cudart", demand.major)
        if demand.subject == "cuda" and demand.major
        else demand.package
        for demand in group
    ]
    return Problem(
        rule=first.rule,
        severity=first.severity,
        cause=f"{first.cause}; this stack has {_listing(_found(seen, demand) for demand in group)}",
        symptom=first.symptom,
        culprits=(*culprits, *first.culprits),
        advice=f"Use {_listing(f'{_name(d.subject)} {d.specifier}' for d in group)}.",
        missed=tuple(group),
        corrupts=first.corrupts,
        aside=first.aside,
        source=first.source,
    )


def _found(seen: Reading, demand: Demand) -> str:
    version, listed = seen.version(demand.subject, demand.major), seen.listed(demand.package)
    if not listed:
        return f"{_name(demand.subject)} {version}"
    dated = dotted(numbers(version)) != dotted(numbers(listed))
    name = seen.stack.shown_as.get(demand.package, demand.package)
    return f"{name} {listed}" + (", a date on a much older library" if dated else "")


def _name(subject: str) -> str:
    return {"python": "Python", "cuda": "CUDA"}.get(subject) or prose_name(subject)


def _listing(parts: Iterable[str]) -> str:
    return " and ".join(dict.fromkeys(parts))
