"""From cells to locks or refusals."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from jaxbake.compat import Finding, wheel_name
from jaxbake.errors import BadInput
from jaxbake.lock.inputs import inputs_checksum
from jaxbake.lock.model import Base, Environment, Lock, NamedGpu
from jaxbake.lock.nearest import find_nearest
from jaxbake.lock.recipes import objections
from jaxbake.lock.record import record, source_warnings
from jaxbake.lock.refusal import Refusal, errors_in
from jaxbake.lock.releases import jax_choices, torch_choices
from jaxbake.lock.session import Session, open_session
from jaxbake.lock.solver import Solution, solve
from jaxbake.lock.verdict import envelope_of, judge_lock
from jaxbake.matrix import Cell
from jaxbake.sources.threads import side_by_side

# A cell mostly waits: on the index, or on uv.
_CELLS_AT_ONCE = min(8, 2 + 2 * (os.cpu_count() or 1))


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
    for cell in cells:
        _require_supported(cell)
    kept = {} if upgrade else {cell: _kept(cell, existing.get(cell.id)) for cell in cells}
    plans = {cell: plan for cell, plan in kept.items() if plan}
    if stale := [cell for cell in dict.fromkeys(cells) if cell not in plans]:
        with open_session(refresh=upgrade) as session:

            def plan(cell: Cell) -> Plan:
                return plan_cell(session, cell, None if upgrade else existing.get(cell.id))

            plans |= zip(stale, side_by_side(plan, stale, _CELLS_AT_ONCE), strict=True)
    return [plans[cell] for cell in cells]


def plan_cell(session: Session, cell: Cell, old: Lock | None = None) -> Plan:
    try:
        solution = solve(session, cell, old)
    except Refusal as refused:
        nearest, notes = find_nearest(session, cell)
        return Plan(cell, None, (*refused.findings, *notes), nearest.entry() if nearest else None)
    lock = _lock(session, cell, solution)
    warnings = [
        warning
        for each in solution.environments
        for warning in source_warnings(session, each.order, each.resolution)
    ]
    return Plan(cell, lock, (*judge_lock(cell, lock), *warnings))


def _require_supported(cell: Cell) -> None:
    if cell.project:
        raise BadInput(
            f"{cell.id}: `project` is not supported yet.",
            "List the project's requirements, or its requirements file, in `packages`.",
        )
    if cell.flavor == "devel":
        raise BadInput(
            f"{cell.id}: `flavor: devel` is not supported yet.", "Use `flavor: runtime`."
        )


def _kept(cell: Cell, lock: Lock | None) -> Plan | None:
    """The plan of a lock that is fresh. The rules may have learnt something since it was made."""
    if not lock or (lock.id, lock.inputs) != (cell.id, inputs_checksum(cell)):
        return None
    findings = judge_lock(cell, lock)
    if not errors_in(findings):
        return Plan(cell, lock, findings)
    advice = " These pins are those of the stored lock: `jaxbake lock --upgrade` moves them."
    return Plan(cell, None, tuple(replace(f, fix=f.fix + advice) for f in errors_in(findings)))


def _lock(session: Session, cell: Cell, solution: Solution) -> Lock:
    ground, jax = solution.ground, solution.recipe.jax
    environments = tuple(
        _with_open_axes(
            session, cell, solution, record(session, each.order, each.resolution, each.demands)
        )
        for each in solution.environments
    )
    versions = environments[0].versions
    # Where nothing says which cuDNN the base holds, the lock names the oldest that would do.
    cudnn = versions.get(wheel_name("cudnn", jax.cuda_major)) or ground.cudnn or jax.cudnn
    has_torch = any("torch" in environment.versions for environment in environments)
    return Lock(
        id=cell.id,
        inputs=inputs_checksum(cell),
        cuda=cell.cuda,
        cudnn=cudnn.partition(".post")[0],
        flavor=cell.flavor,
        libraries=cell.libraries,
        torch_mode=(cell.torch_mode if cell.torch else "shared") if has_torch else None,
        name=cell.name,
        gpus=tuple(
            NamedGpu(name=g.name, compute_capability=g.compute_capability) for g in cell.gpus
        ),
        envelope=envelope_of(cell, cudnn, solution.python.version, environments),
        base=Base(reference=ground.base),
        apt=cell.apt,
        python=solution.python,
        main=environments[0],
        torch=environments[1] if len(environments) > 1 else None,
    )


def _with_open_axes(
    session: Session, cell: Cell, solution: Solution, environment: Environment
) -> Environment:
    """Say why jax or torch is not the newest that the entry allows."""
    ground, recipe = solution.ground, solution.recipe
    target = replace(solution.environments[0].order.target, builds=())
    python = solution.python.version
    held = dict(environment.held)
    jaxes = jax_choices(session, target, cell, ground)
    if "jax" in held and (newer := jaxes[: jaxes.index(recipe.jax)]):
        against = objections(cell, ground, newer[-1], recipe.torch, python)
        held["jax"] = _passed_over(f"jax {newer[-1].jax}", against)
    torches = torch_choices(session, target, cell)
    if "torch" in environment.versions and recipe.torch:
        earlier = torches[: torches.index(recipe.torch)]
        if others := [t for t in earlier if t and t.version != recipe.torch.version]:
            against = objections(cell, ground, recipe.jax, others[-1], python)
            held["torch"] = _passed_over(f"torch {others[-1].pin}", against)
    return environment.model_copy(update={"held": dict(sorted(held.items()))})


def _passed_over(release: str, against: tuple[Finding, ...]) -> str:
    if against:
        return f"{release} is ruled out: {against[0].message}"
    if "+" in release:
        return f"{release} is only on PyTorch's own index, and is taken when the entry names it."
    return f"{release} does not resolve with the rest, or came after the earlier lock."
