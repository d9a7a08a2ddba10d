"""From cells to locks or refusals."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from jaxbake.compat import Finding
from jaxbake.compat.verdict import errors_in
from jaxbake.lock.inputs import inputs_checksum
from jaxbake.lock.model import Lock
from jaxbake.lock.verdict import judge_lock
from jaxbake.matrix import Cell


@dataclass(frozen=True)
class Plan:
    cell: Cell
    lock: Lock | None  # None where the cell is refused
    findings: tuple[Finding, ...] = ()
    nearest: dict[str, Any] | None = None


def plan_cells(
    cells: Iterable[Cell], existing: Mapping[str, Lock], upgrade: bool = False
) -> list[Plan]:
    """One plan for each cell, in order. Writes nothing but the cache."""
    cells = list(cells)
    kept = {} if upgrade else {cell: _kept(cell, existing.get(cell.id)) for cell in cells}
    plans = {cell: plan for cell, plan in kept.items() if plan}
    if stale := [cell for cell in dict.fromkeys(cells) if cell not in plans]:
        from jaxbake.resolve.to_lock import resolve_cells  # fresh locks do without its imports

        plans |= zip(stale, resolve_cells(stale, {} if upgrade else existing, upgrade), strict=True)
    return [plans[cell] for cell in cells]


def _kept(cell: Cell, lock: Lock | None) -> Plan | None:
    """The plan of a lock that is fresh. The rules may have learnt something since it was made."""
    if not lock or (lock.id, lock.inputs) != (cell.id, inputs_checksum(cell)):
        return None
    findings = judge_lock(cell, lock)
    if not errors_in(findings):
        return Plan(cell, lock, findings)
    advice = " These pins are those of the stored lock: `jaxbake lock --upgrade` moves them."
    return Plan(cell, None, tuple(replace(f, fix=f.fix + advice) for f in errors_in(findings)))
