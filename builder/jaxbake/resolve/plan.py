"""Planning cells: a fresh lock is kept, and any other cell is resolved or refused.

The resolver's modules are slow to import, so they are imported only when a cell needs them.
"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxbake.compat import Finding, facts
from jaxbake.lock.inputs import has_inputs
from jaxbake.lock.model import Lock
from jaxbake.lock.review import TOO_WIDE, review
from jaxbake.lock.verdict import judge_lock
from jaxbake.matrix import Cell
from jaxbake.resolve.conda.c_compiler import NO_C_COMPILER, c_compiler_warnings, needs_c_compiler
from jaxbake.resolve.refusal import Refusal
from jaxbake.threads import side_by_side

if TYPE_CHECKING:
    from jaxbake.resolve.session import PlanSession

_CELLS_AT_ONCE = min(8, 2 + 2 * (os.cpu_count() or 1))  # a cell mostly waits, on the index or uv


@dataclass(frozen=True)
class Plan:
    cell: Cell
    lock: Lock | None  # None where the cell is refused
    findings: tuple[Finding, ...] = ()
    nearest: dict[str, Any] | None = None

    def once_stored(self) -> "Plan":
        """Without the warning that writing the lock has answered."""
        return replace(self, findings=tuple(f for f in self.findings if f.rule != TOO_WIDE))


def plan_cells(
    cells: Iterable[Cell],
    existing: Mapping[str, Lock],
    upgrade: bool = False,
    mend: bool = False,
    matrix_file: Path | None = None,
) -> list[Plan]:
    """One plan for each cell, in order. Writes nothing but the cache.

    With `mend`, a stored lock that a rule refuses, or that lacks its C compiler, is resolved again,
    keeping what pins it can.
    """
    cells = list(cells)
    old = {} if upgrade else existing
    plans = {cell: plan for cell in cells if (plan := _kept(cell, old.get(cell.id), matrix_file))}
    plans = {cell: plan for cell, plan in plans.items() if not (mend and _is_unsound(plan))}
    if stale := [cell for cell in dict.fromkeys(cells) if cell not in plans]:
        from jaxbake.resolve.session import open_session

        facts()  # load them once, before each thread would
        with open_session(upgrade) as session:
            new = side_by_side(
                lambda c: plan_cell(session, c, old.get(c.id)), stale, _CELLS_AT_ONCE
            )
        plans |= zip(stale, new, strict=True)
    return [plans[cell] for cell in cells]


def plan_cell(session: "PlanSession", cell: Cell, old: Lock | None = None) -> Plan:
    from jaxbake.resolve.nearest.search import find_nearest
    from jaxbake.resolve.solver import solve_cell
    from jaxbake.resolve.to_lock import lock_of, solution_warnings

    try:
        solution = solve_cell(session, cell, old)
    except Refusal as refused:
        nearest, notes = find_nearest(session, cell)
        return Plan(cell, None, (*refused.findings, *notes), nearest.entry() if nearest else None)
    lock = lock_of(cell, solution)
    if needs_c_compiler(cell, (each.versions for each in lock.environments)):
        compiler = session.conda.solve_c_compiler(cell, solution.system.glibc, old)
        lock = lock.model_copy(update={"c_compiler": compiler})
    warnings = (*solution_warnings(solution, lock), *c_compiler_warnings(cell, lock))
    return Plan(cell, lock, (*judge_lock(cell, lock), *warnings))


def _is_unsound(plan: Plan) -> bool:
    return not plan.lock or any(finding.rule == NO_C_COMPILER for finding in plan.findings)


def _kept(cell: Cell, lock: Lock | None, matrix_file: Path | None) -> Plan | None:
    """The plan of a fresh lock. It is judged again, since the rules may have changed."""
    if not lock or lock.id != cell.id or not has_inputs(cell, lock.inputs):
        return None
    reviewed = review(cell, lock, matrix_file)
    warnings = c_compiler_warnings(cell, lock, matrix_file) if reviewed.lock else []
    return Plan(cell, reviewed.lock, (*reviewed.findings, *warnings))
