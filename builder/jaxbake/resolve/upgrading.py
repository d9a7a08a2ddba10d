"""`--upgrade-package`: moving the named packages, and only what must move with them."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from jaxbake.compat.versions import minor_of
from jaxbake.lock.editing import wheel_names, without_pins
from jaxbake.lock.model import Lock
from jaxbake.matrix import AUTO, Cell
from jaxbake.resolve.choice import solve_cell
from jaxbake.resolve.refusal import Refusal
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.solver import Solution, SolveOptions
from jaxbake.resolve.wheels.constraint import Constraint


def solve_upgrading(session: PlanSession, cell: Cell, old: Lock, names: Set[str]) -> Solution:
    """The lock keeps its CUDA release and its Python, unless the cell no longer solves on them.

    A resolver would sooner hold a package back than move the pins that it prefers. So a solution
    without those pins shows how far each name can go, and that becomes its floor.
    """
    kept = without_pins(old, names)
    same = cell if cell.cuda != AUTO else replace(cell, cuda=old.cuda)
    same = same if cell.python != AUTO else replace(same, python=minor_of(old.python.version))
    with suppress(Refusal):
        newest = solve_cell(session, same, SolveOptions(without_pins(old, wheel_names(old))))
        floors = tuple(
            tuple(
                Constraint(f"{name}>={dist.version.public}", "It is being upgraded", False)
                for name, dist in resolved.resolution.items()
                if name in names and dist.version > Version(before.versions.get(name, "0"))
            )
            for resolved, before in zip(newest.environments, old.environments, strict=False)
        )
        return solve_cell(session, same, SolveOptions(kept, floors=floors))
    return solve_cell(session, cell, SolveOptions(kept))
