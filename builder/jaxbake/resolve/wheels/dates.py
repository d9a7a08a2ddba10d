"""`as_of`: which releases the resolver sees, and the later ones that a rule or a pin demands."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.version import Version

from jaxbake.compat import component_of
from jaxbake.compat.versions import numbers
from jaxbake.resolve.wheels.constraint import Constraint, overridden
from jaxbake.resolve.wheels.finder import Distribution, Finder, WheelTarget

_ON_PYTHON_3_12 = ("pip>=23.1.2", "setuptools>=66.1")


@dataclass(frozen=True)
class Cutoff:
    """The last day of upload that the resolver sees, and the exceptions."""

    day: str | None = None
    demanded: frozenset[Distribution] = frozenset()

    def shows(self, dist: Distribution) -> bool:
        return not dist.is_after(self.day) or dist in self.demanded

    def widened(self) -> "Cutoff | None":
        """As of the latest demanded release, whose neighbours may have to follow it.

        NVIDIA's wheels do not count: nothing else has to follow them.
        """
        days = [dist.uploaded or "" for dist in self.demanded if not component_of(dist.name)]
        return Cutoff(max(days), self.demanded) if days else None


def tool_floors(target: WheelTarget) -> list[Constraint]:
    """A pin or a rule may demand a Python on which the day's pip and setuptools do not start."""
    if not target.as_of or numbers(target.python) < (3, 12):
        return []
    reason = "Earlier releases use pkgutil.ImpImporter, which Python 3.12 removed"
    return [Constraint(text, reason, False, "as-of", soft=True) for text in _ON_PYTHON_3_12]


def cutoff_for(finder: Finder, target: WheelTarget, constraints: Sequence[Constraint]) -> Cutoff:
    """Admit the earliest release for each demand that the day cannot meet, and for its needs."""
    if not target.as_of:
        return Cutoff()
    bounds: dict[str, list[Constraint]] = defaultdict(list)
    for each in constraints:
        bounds[each.package].append(each)
    waiting = deque(filter(_outranks_the_day, (*constraints, *map(Constraint, target.overrides))))
    demands: dict[str, list[Constraint]] = defaultdict(list)
    for each in waiting:
        demands[each.package].append(each)
    demanded, followed, set_aside = set(), set(), overridden(target)
    while waiting:
        name = waiting.popleft().package
        dists = finder.find(target, name)
        fitting = _admitted(dists, demands[name])
        if not all(dists[version].is_after(target.as_of) for version in fitting):
            continue
        if not (fitting := _admitted(fitting, bounds[name])):
            continue
        demanded.add(first := dists[min(fitting)])
        extras = {e for each in (*bounds[name], *demands[name]) for e in each.requirement.extras}
        for needed in finder.requirements(target, first, sorted(extras)):
            each = Constraint(str(needed))
            if not (needed.url or each.package in set_aside or each in followed):
                followed.add(each)
                demands[each.package].append(each)
                waiting.append(each)
    return Cutoff(target.as_of, frozenset(demanded))


def newest_on_the_day(finder: Finder, target: WheelTarget, names: Iterable[str]) -> dict[str, str]:
    found = {}
    for name in names:
        dists = finder.find(target, name)
        if early := [v for v in _admitted(dists, ()) if not dists[v].is_after(target.as_of)]:
            found[name] = str(max(early))
    return found


def _outranks_the_day(constraint: Constraint) -> bool:
    return bool(constraint.rule) or constraint.is_pin or constraint.key == "cudnn"


def _admitted(versions: Iterable[Version], constraints: Sequence[Constraint]) -> list[Version]:
    found = [each for each in versions if all(c.admits(each) for c in constraints)]
    return [each for each in found if not each.is_prerelease] or found
