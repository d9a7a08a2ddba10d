"""Searching for the smallest change to a refused entry, within a budget of resolver runs."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from jaxbake.compat import (
    Finding,
    component_of,
    component_versions,
    jax_builds,
    jax_versions,
)
from jaxbake.compat.lookup import USUAL_PYTHON
from jaxbake.compat.versions import minor_of, numbers
from jaxbake.errors import BadInput
from jaxbake.matrix import AUTO, Cell, specifier
from jaxbake.net.addresses import JAX_RELEASES
from jaxbake.resolve.base import base_system
from jaxbake.resolve.candidates.cells import (
    candidates,
    listing_target,
    package_constraints,
    pythons_with_jaxlib,
)
from jaxbake.resolve.candidates.pairing import python_minors
from jaxbake.resolve.environment.from_source import check_tools_exist
from jaxbake.resolve.environment.request import Request
from jaxbake.resolve.nearest.edits import (
    by_distance,
    cudas_near,
    drivers_near,
    edit_sets,
    hardware_fallbacks,
    loosened,
)
from jaxbake.resolve.project.pythons import project_resolves
from jaxbake.resolve.refusal import Refusal
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.solver import solve_cell
from jaxbake.resolve.wheels.budget import Budget, BudgetExhausted
from jaxbake.resolve.wheels.resolver import Constraint
from jaxbake.sources.client import PublisherTrouble

_VERSION_AXES = ("jax", "torch", "python", "cudnn")
# Budgets: for one set of edits, for all sets, and for narrowing the one that works.
_FOR_ONE, _FOR_ALL, _FOR_NARROWING = 40, 100, 80
_CUT_SHORT = Finding(
    "nearest-incomplete",
    "warning",
    "A nearer entry may exist: the search left out changes that take long to try.",
    (),
    "Name `jax`, `torch` and `python` in the entry, or shorten `packages`, to narrow it.",
    "the matrix entry",
)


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
        for start in hardware_fallbacks(self._cell):
            # A source that the entry does not use is asked only to save its GPUs and driver.
            for self._publishers in (needed, None):
                self._verdicts.clear()
                if self._is_possible(start) and (found := self._cheapest(start)):
                    return found
        return None

    def _works(self, cell: Cell) -> bool:
        if cell not in self._verdicts:
            try:
                solve_cell(self._session, cell, publishers=self._publishers)
                self._verdicts[cell] = True
            except (Refusal, BadInput):  # such as an `os` that another CUDA's base lacks
                self._verdicts[cell] = False
            except PublisherTrouble as trouble:
                self._verdicts[cell] = False
                message = f"A nearer entry may exist, but could not be tried. {trouble.cause}"
                fix, source = trouble.way_out, "the network"
                self.warnings.append(replace(_CUT_SHORT, cause=message, fix=fix, source=source))
        return self._verdicts[cell]

    def _allow(self, cell: Cell, runs: int) -> None:
        # Without `packages` or a project, the rules refuse a cell or it resolves at once.
        is_limited = cell.packages or cell.project
        self._budget.limit = self._budget.spent + (runs if is_limited else math.inf)

    def _publishers_in_use(self) -> set[str]:
        """The external sources that the entry's JAX or torch needs, whatever else is wrong."""
        cell, found = self._cell, set()
        asked = specifier(cell.jax).filter(jax_versions())
        builds = [build for version in asked for build in jax_builds(version)]
        if builds and all(build.local for build in builds):
            found.add(JAX_RELEASES)
        bare = replace(cell, cudnn=AUTO, gpus=(), driver=None, packages=())
        probes = {"jaxlib": replace(bare, torch=None), "torch": replace(bare, jax=AUTO)}
        for package, probe in probes.items():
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
            for cuda in cudas_near(start.cuda)
        )

    def _is_allowed(self, cell: Cell) -> bool:
        try:
            best = next(candidates(self._session, cell, base_system(cell)))
        except (Refusal, BadInput):
            return False
        return self._publishers is None or all(b.publisher in self._publishers for b in best.builds)

    def _cheapest(self, start: Cell) -> Cell | None:
        for edits in edit_sets(start):
            opened = replace(start, **{e.key: e.value for e in edits if e.key != "cuda"})
            if not edits and start == self._cell:  # the one that was refused
                continue
            if not self._is_affordable(opened):
                self.warnings.append(_CUT_SHORT)
                continue
            self._allow(opened, _FOR_ONE)
            moves_cuda = any(edit.key == "cuda" for edit in edits)
            try:
                found = self._first_working_cuda(
                    opened, cudas_near(start.cuda) if moves_cuda else ()
                )
            except BudgetExhausted:
                self.warnings.append(_CUT_SHORT)
                continue
            if found:
                return self._narrowed(start, found)
        return None

    def _is_affordable(self, cell: Cell) -> bool:
        """Once the budget is spent, only entries without `packages` are tried."""
        if cell.packages:
            return self._budget.spent < _FOR_ALL
        return not cell.project or self._budget.spent < _FOR_ALL + 2 * _FOR_ONE

    def _first_working_cuda(self, cell: Cell, cudas: Sequence[str]) -> Cell | None:
        resolves = project_resolves if cell.project else _packages_resolve
        if (cell.project or cell.packages) and not resolves(self._session, cell):
            return None
        moved = (replace(cell, cuda=cuda) for cuda in cudas or [cell.cuda])
        return next(filter(self._works, moved), None)

    def _narrowed(self, start: Cell, cell: Cell) -> Cell:
        """Bring each key that was set to `auto` as close to the user's value as works."""
        self._allow(start, _FOR_NARROWING)
        if cell.packages != start.packages:
            cell = self._with_packages_restored(start, cell)
        for axis in _VERSION_AXES:
            asked = getattr(start, axis)
            if getattr(cell, axis) == AUTO != asked and asked:
                values: list[Any] = [asked, *by_distance(asked, self._values(cell, axis))]
                cell = self._first(cell, [replace(cell, **{axis: value}) for value in values])
        if start.driver != self._cell.driver:
            cell = self._first(cell, [replace(cell, driver=d) for d in drivers_near(self._cell)])
        return cell

    def _with_packages_restored(self, start: Cell, cell: Cell) -> Cell:
        """Put back each package that fits. Every step works, so the budget may end after any."""
        if cell.packages:
            for index, entry in enumerate(start.packages):
                packages = (*cell.packages[:index], entry, *cell.packages[index + 1 :])
                cell = self._first(cell, [replace(cell, packages=packages)])
            return replace(cell, packages=tuple(dict.fromkeys(cell.packages)))
        for entry in start.packages:
            forms = dict.fromkeys([entry, loosened(entry)])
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
            return python_minors(cell.python)
        if axis == "cudnn":
            if cell.libraries == "system":
                return []
            return [minor_of(v) for v in component_versions("cudnn", numbers(cell.cuda)[0])]
        target = listing_target(self._session, cell, base_system(cell).glibc)
        return [str(v) for v in self._session.finder.releases(target, axis) if not v.is_prerelease]


def _packages_resolve(session: PlanSession, cell: Cell) -> bool:
    """Whether the cell's `packages` resolve with its JAX, torch and Python, whatever the CUDA."""
    target, packages = listing_target(session, cell), list(package_constraints(cell))
    is_one_environment = not cell.torch or cell.torch_mode == "shared"
    axes = {"jax": cell.jax, "torch": cell.torch or AUTO} if is_one_environment else {}
    bounds = [Constraint(f"{a}{specifier(v)}", "", False) for a, v in axes.items() if v != AUTO]
    has_no_wheels = cell.libraries == "system" and not cell.torch
    minors = pythons_with_jaxlib(session, cell, python_minors(cell.python))
    for minor in sorted(minors, key=lambda each: each != USUAL_PYTHON):
        request = Request(session, replace(target, python=f"{minor}.99"))
        with suppress(Refusal):
            resolution = request.require(packages)
            if not (has_no_wheels and any(map(component_of, resolution))):
                check_tools_exist(request, resolution)
                request.require([*packages, *bounds])
                return True
    return False
