"""The smallest change to a refused entry that resolves and passes."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from jaxbake.compat import (
    Finding,
    component_versions,
    cuda_versions,
    facts,
    jax_builds,
    jax_versions,
)
from jaxbake.compat.versions import minor_of, numbers
from jaxbake.errors import BadInput
from jaxbake.matrix import AUTO, Cell, is_requirements_file, specifier
from jaxbake.net.addresses import JAX_RELEASES
from jaxbake.resolve.base import base_system
from jaxbake.resolve.candidates.cells import candidates, listing_target, packages_resolve
from jaxbake.resolve.candidates.pairing import python_minors
from jaxbake.resolve.project.pythons import project_resolves, solve_cell
from jaxbake.resolve.refusal import Refusal
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.wheels.budget import Budget, BudgetExhausted
from jaxbake.sources.client import PublisherTrouble

_VERSION_AXES = ("jax", "torch", "python", "cudnn")
# Runs of the resolver: for one set of changes, for all sets, and for narrowing the one that works.
_FOR_ONE, _FOR_ALL, _FOR_NARROWING = 40, 100, 80
_CUT_SHORT = Finding(
    "nearest-incomplete",
    "warning",
    "A nearer entry may exist: the search left out changes that take long to try.",
    (),
    "Name `jax`, `torch` and `python` in the entry, or shorten `packages`, to narrow it.",
    "the matrix entry",
)


@dataclass(frozen=True)
class _Edit:
    key: str
    cost: int
    value: Any = AUTO


def find_nearest(session: PlanSession, cell: Cell) -> tuple[Cell | None, list[Finding]]:
    """The nearest cell, and a warning if part of the search could not be made."""
    bare = replace(cell, python=AUTO, packages=())
    if cell.project and not project_resolves(session, bare):
        return None, []
    search = _Search(session, cell)
    return search.run(), list(dict.fromkeys(search.warnings))


class _Search:
    def __init__(self, session: PlanSession, cell: Cell) -> None:
        self._budget = Budget()
        self._session = replace(session, resolver=session.resolver.within(self._budget))
        self._cell = cell
        self._publishers: set[str] | None = None
        self._verdicts: dict[Cell, bool] = {}
        self.warnings: list[Finding] = []

    def run(self) -> Cell | None:
        needed = self._publishers_in_use()
        for start in _hardware(self._cell):
            # A source that the entry does not use is asked only to save its GPUs and driver.
            for self._publishers in (needed, None):
                self._verdicts.clear()
                if self._is_possible(start) and (found := self._cheapest(start)):
                    return found
        return None

    def _works(self, cell: Cell) -> bool:
        if cell not in self._verdicts:
            works = False
            try:
                solve_cell(self._session, cell, publishers=self._publishers)
                works = True
            except (Refusal, BadInput):  # such as an `os` that another CUDA's base lacks
                pass
            except PublisherTrouble as trouble:
                message = f"A nearer entry may exist, but could not be tried. {trouble.cause}"
                self.warnings.append(
                    Finding(
                        "nearest-incomplete", "warning", message, (), trouble.way_out, "the network"
                    )
                )
            self._verdicts[cell] = works
        return self._verdicts[cell]

    def _allow(self, cell: Cell, runs: int) -> None:
        # The stack alone resolves at the first try, or the rules have refused it before.
        is_limited = cell.packages or cell.project
        self._budget.limit = self._budget.spent + (runs if is_limited else math.inf)

    def _publishers_in_use(self) -> set[str]:
        """Those that the entry's JAX or torch needs, whatever else is wrong with it."""
        cell, found = self._cell, set()
        asked = specifier(cell.jax).filter(jax_versions())
        builds = [build for version in asked for build in jax_builds(version)]
        if builds and all(build.local for build in builds):
            found.add(JAX_RELEASES)
        bare = replace(cell, cudnn=AUTO, gpus=(), driver=None, packages=())
        for package, probe in {
            "jaxlib": replace(bare, torch=None),
            "torch": replace(bare, jax=AUTO),
        }.items():
            for python in (cell.python, AUTO):
                try:
                    tried = replace(probe, python=python)
                    best = next(candidates(self._session, tried, base_system(tried)))
                except Refusal:
                    continue
                found |= {build.publisher for build in best.builds if package in build.packages}
                break
        return found

    def _is_possible(self, start: Cell) -> bool:
        """Whether the rules allow any stack at all on this hardware."""
        free = replace(start, jax=AUTO, cudnn=AUTO, python=AUTO, torch=None, packages=())
        return any(
            self._is_allowed(replace(free, cuda=cuda, libraries=libraries))
            for libraries in ("wheels", "system")
            for cuda in _cudas_near(start.cuda)
        )

    def _is_allowed(self, cell: Cell) -> bool:
        try:
            best = next(candidates(self._session, cell, base_system(cell)))
        except (Refusal, BadInput):
            return False
        return self._publishers is None or all(b.publisher in self._publishers for b in best.builds)

    def _cheapest(self, start: Cell) -> Cell | None:
        for edits in _edit_sets(start):
            opened = replace(start, **{e.key: e.value for e in edits if e.key != "cuda"})
            if not edits and start == self._cell:  # the one that was refused
                continue
            if not self._is_affordable(opened):
                self.warnings.append(_CUT_SHORT)
                continue
            self._allow(opened, _FOR_ONE)
            moves_cuda = any(edit.key == "cuda" for edit in edits)
            try:
                found = self._on_a_cuda(opened, _cudas_near(start.cuda) if moves_cuda else ())
            except BudgetExhausted:
                self.warnings.append(_CUT_SHORT)
                continue
            if found:
                return self._narrowed(start, found)
        return None

    def _is_affordable(self, cell: Cell) -> bool:
        """What is left at the end goes to the entries that need no `packages` to resolve."""
        if cell.packages:
            return self._budget.spent < _FOR_ALL
        return not cell.project or self._budget.spent < _FOR_ALL + 2 * _FOR_ONE

    def _on_a_cuda(self, cell: Cell, cudas: Sequence[str]) -> Cell | None:
        resolves = project_resolves if cell.project else packages_resolve
        if (cell.project or cell.packages) and not resolves(self._session, cell):
            return None
        moved = (replace(cell, cuda=cuda) for cuda in cudas or [cell.cuda])
        return next(filter(self._works, moved), None)

    def _narrowed(self, start: Cell, cell: Cell) -> Cell:
        """Bring each key that was opened as close to the user's value as works."""
        self._allow(start, _FOR_NARROWING)
        if cell.packages != start.packages:
            cell = self._with_packages_restored(start, cell)
        for axis in _VERSION_AXES:
            asked = getattr(start, axis)
            if getattr(cell, axis) == AUTO != asked and asked:
                values = [asked, *_by_distance(asked, self._values(cell, axis))]
                cell = self._first(cell, [_with(cell, axis, value) for value in values])
        if start.driver != self._cell.driver:
            cell = self._first(
                cell, [replace(cell, driver=driver) for driver in _drivers(self._cell)]
            )
        return cell

    def _with_packages_restored(self, start: Cell, cell: Cell) -> Cell:
        """Each step starts from a cell that works, so the search may stop after any."""
        if cell.packages:
            for index, entry in enumerate(start.packages):
                packages = (*cell.packages[:index], entry, *cell.packages[index + 1 :])
                cell = self._first(cell, [replace(cell, packages=packages)])
            return replace(cell, packages=tuple(dict.fromkeys(cell.packages)))
        for entry in start.packages:
            forms = dict.fromkeys([entry, _loosened(entry)])
            cell = self._first(cell, [replace(cell, packages=(*cell.packages, f)) for f in forms])
        return cell

    def _first(self, fallback: Cell, cells: Sequence[Cell]) -> Cell:
        try:
            return next(filter(self._works, cells), fallback)
        except BudgetExhausted:
            self.warnings.append(_CUT_SHORT)
            return fallback

    def _values(self, cell: Cell, axis: str) -> Sequence[str]:
        if axis == "python":
            return python_minors(cell)
        if axis == "cudnn":
            if cell.libraries == "system":
                return []
            return [minor_of(v) for v in component_versions("cudnn", numbers(cell.cuda)[0])]
        target = listing_target(self._session, cell, base_system(cell))
        return [str(v) for v in self._session.finder.releases(target, axis) if not v.is_prerelease]


def _hardware(cell: Cell) -> Iterator[Cell]:
    """The cell, then without its driver, then with ever fewer of its architectures."""
    kinds = list(dict.fromkeys(gpu.compute_capability for gpu in cell.gpus))
    kinds.sort(key=numbers)
    # Every stack serves one span of architectures, so only the ends can be in the way.
    for size in range(len(kinds), -1, -1):
        for first in range(len(kinds) - size, -1, -1) if size else [0]:
            gpus = tuple(
                g for g in cell.gpus if g.compute_capability in kinds[first : first + size]
            )
            for driver in dict.fromkeys([cell.driver, None]):
                yield replace(cell, gpus=gpus, driver=driver)


def _drivers(cell: Cell) -> list[str]:
    known = {d for row in facts().cuda.values() for d in (row.driver, row.oldest_driver)}
    return _by_distance(cell.driver or "", [*known])


def _edit_sets(cell: Cell) -> list[tuple[_Edit, ...]]:
    """Every set of keys to open, cheapest first. Two new versions cost less than a new shape."""
    costs = {"cudnn": 10, "python": 11, "jax": 12, "torch": 14}
    edits = [_Edit(axis, costs[axis]) for axis in costs if getattr(cell, axis) not in (AUTO, None)]
    if not (cell.base and cell.libraries == "system"):  # else CUDA is whatever that base holds
        edits.append(_Edit("cuda", 13))
    edits.append(_Edit("libraries", 21, "wheels" if cell.libraries == "system" else "system"))
    if cell.project and not cell.torch:  # its torch may be the one that cannot share
        edits.append(_Edit("torch_mode", 30, "separate"))
    if cell.torch:
        modes = [mode for mode in ("shared", "separate") if mode != cell.torch_mode]
        edits += [*(_Edit("torch_mode", 30, mode) for mode in modes), _Edit("torch", 80, None)]
    if cell.packages:
        loose = tuple(map(_loosened, cell.packages))
        edits += [_Edit("packages", 16, loose)] if loose != cell.packages else []
        edits.append(_Edit("packages", 70, ()))
        edits += [] if cell.torch else [_Edit("torch", 15)]  # for a package that brings torch
    sets = [
        chosen
        for size in range(len(edits) + 1)
        for chosen in combinations(edits, size)
        if len({edit.key for edit in chosen}) == size
    ]
    return sorted(sets, key=lambda chosen: sum(edit.cost for edit in chosen))


def _with(cell: Cell, key: str, value: Any) -> Cell:
    return replace(cell, **{key: value})


def _loosened(entry: str) -> str:
    if is_requirements_file(entry):
        return entry
    requirement = Requirement(entry)
    requirement.specifier = SpecifierSet()
    return str(requirement)


def _cudas_near(cuda: str) -> list[str]:
    near = _by_distance(cuda, cuda_versions())
    return sorted(near, key=lambda other: numbers(other)[0] != numbers(cuda)[0])


def _by_distance(asked: str, values: Sequence[str]) -> list[str]:
    """`values` by how many steps each lies from `asked`. Of two as near, the newer comes first."""
    ordered = sorted(set(values), key=numbers)
    origin = numbers(asked.lstrip("<>=!"))[: max((len(numbers(v)) for v in ordered), default=0)]
    at = bisect_left(ordered, origin, key=numbers)
    centre = at if at < len(ordered) and numbers(ordered[at]) == origin else at - 0.5
    steps = {value: (abs(index - centre), -index) for index, value in enumerate(ordered)}
    return sorted(ordered, key=steps.__getitem__)
