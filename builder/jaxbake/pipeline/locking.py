"""Keeping images/ in step with the matrix: what `lock` does, and `build` before it builds."""

import functools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.lock.model import Base, Lock
from jaxbake.matrix import BOOTSTRAP, Cell, Matrix
from jaxbake.places import is_installed
from jaxbake.render.store import is_fresh, stored_locks, write_cell
from jaxbake.resolve.plan import Plan, plan_cells
from jaxbake.spec.names import check_tags


def plan_matrix(
    matrix: Matrix, cells: Sequence[Cell], upgrade: bool = False, mend: bool = False
) -> list[Plan]:
    """Resolve the cells, and check their tags against those of the matrix's other locked cells."""
    existing = stored_locks(matrix, cells, skip_damaged=upgrade)
    plans = plan_cells(cells, existing, upgrade, mend, matrix.path)
    planned = {cell.id for cell in cells}
    others = {cell.id: cell for cell in matrix.cells if cell.id not in planned}
    stored = stored_locks(matrix, others.values(), skip_damaged=True)
    fresh = [lock for id_, lock in stored.items() if is_fresh(lock, others[id_])]
    check_tags([*fresh, *(plan.lock for plan in plans if plan.lock)])
    return plans


def pin_bases(matrix: Matrix, plans: list[Plan], pin: bool = False) -> list[Plan]:
    """Record each base's digest if asked to. A base that was pinned stays pinned when relocked."""
    before = stored_locks(matrix, [plan.cell for plan in plans], skip_damaged=True)
    digest_of = functools.cache(_registry_digest)

    def pinned(lock: Lock) -> Lock:
        old = before.get(lock.id)
        kept = old.base.digest if old and old.base.reference == lock.base.reference else None
        reference = lock.base.reference
        digest = digest_of(reference) if pin and reference != BOOTSTRAP else kept
        return lock.model_copy(update={"base": Base(reference=reference, digest=digest)})

    return [replace(plan, lock=pinned(plan.lock)) if plan.lock else plan for plan in plans]


def write_lock(matrix: Matrix, lock: Lock) -> bool:
    """Returns whether anything changed. The matrix inside the installed package never does."""
    return False if is_installed(matrix.path) else write_cell(matrix, lock)


def check_writable(matrix: Matrix) -> None:
    if is_installed(matrix.path):
        raise BadInput(
            "There is no matrix.yaml here, and the one that ships with jaxbake is already locked.",
            "Run `jaxbake init` to start a project of your own, or describe one cell with --new.",
        )


def _registry_digest(reference: str) -> str:
    """The daemon may have a mirror, a proxy or an exemption from TLS that jaxbake lacks."""
    # Slow to import, and only `--pin-base` needs them.
    from jaxbake.oci.registry.pulling import current_digest
    from jaxbake.runtime.choice import open_runtime

    try:
        return current_digest(reference)
    except OutsideTrouble as trouble:
        with suppress(OutsideTrouble):
            return open_runtime(name="docker").store.registry_digest(reference)
        raise trouble from None
