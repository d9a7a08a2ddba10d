"""From a solution to a lock, or from a refusal to its nearest entry."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from jaxbake.compat import Finding, facts, wheel_name
from jaxbake.lock.inputs import inputs_checksum
from jaxbake.lock.model import Base, Environment, Lock, MovedPin, NamedGpu
from jaxbake.lock.verdict import envelope_of, judge_lock
from jaxbake.matrix import Cell
from jaxbake.resolve.base import newest_cudnn
from jaxbake.resolve.candidates.pairing import objections
from jaxbake.resolve.candidates.releases import jax_choices, torch_choices
from jaxbake.resolve.environment.devel import devel_of, devel_warnings
from jaxbake.resolve.environment.record import extra_warnings, record_environment, source_warnings
from jaxbake.resolve.nearest.search import find_nearest
from jaxbake.resolve.plan import Plan
from jaxbake.resolve.project.moves import moves_of
from jaxbake.resolve.project.pythons import solve_cell
from jaxbake.resolve.refusal import Refusal
from jaxbake.resolve.session import PlanSession, open_session
from jaxbake.resolve.solver import Solution
from jaxbake.threads import side_by_side

# A cell mostly waits: on the index, or on uv.
_CELLS_AT_ONCE = min(8, 2 + 2 * (os.cpu_count() or 1))


def resolve_cells(cells: Sequence[Cell], old: Mapping[str, Lock], refresh: bool) -> list[Plan]:
    facts()  # once, before every thread would read them for itself
    with open_session(refresh) as session:
        return side_by_side(
            lambda cell: plan_cell(session, cell, old.get(cell.id)), cells, _CELLS_AT_ONCE
        )


def plan_cell(session: PlanSession, cell: Cell, old: Lock | None = None) -> Plan:
    try:
        solution = solve_cell(session, cell, old)
    except Refusal as refused:
        nearest, notes = find_nearest(session, cell)
        return Plan(cell, None, (*refused.findings, *notes), nearest.entry() if nearest else None)
    lock = _lock(session, cell, solution)
    warnings = [
        warning
        for each in solution.environments
        for warnings_of in (source_warnings, extra_warnings)
        for warning in warnings_of(session, each.request, each.resolution)
    ]
    warnings += devel_warnings(lock, solution.candidate.torch)
    warnings += solution.inputs.warnings if solution.inputs else []
    return Plan(cell, lock, (*judge_lock(cell, lock), *warnings))


def _lock(session: PlanSession, asked: Cell, solution: Solution) -> Lock:
    cell, system, jax = solution.cell, solution.system, solution.candidate.jax
    environments = tuple(
        _with_open_axes(
            session,
            cell,
            solution,
            record_environment(session, each.request, each.resolution, each.constraints),
        )
        for each in solution.environments
    )
    versions = environments[0].versions
    # Where nothing says which cuDNN the base holds, the lock names the oldest that would do.
    cudnn = versions.get(wheel_name("cudnn", jax.cuda_major)) or system.cudnn or jax.cudnn
    has_torch = any("torch" in environment.versions for environment in environments)
    envelope = envelope_of(
        cell, newest_cudnn(cell, system, cudnn), solution.python.version, environments
    )
    return Lock(
        id=asked.id,
        inputs=inputs_checksum(asked),
        cuda=cell.cuda,
        cudnn=cudnn.partition(".post")[0],
        flavor=cell.flavor,
        libraries=cell.libraries,
        torch_mode=(cell.torch_mode if cell.torch else "shared") if has_torch else None,
        name=cell.name,
        gpus=tuple(
            NamedGpu(name=g.name, compute_capability=g.compute_capability) for g in cell.gpus
        ),
        envelope=envelope,
        base=Base(reference=system.base),
        apt=cell.apt,
        python=solution.python,
        devel=devel_of(cell, solution.toolchain, envelope),
        main=environments[0],
        torch=environments[1] if len(environments) > 1 else None,
        moves=_moves(solution, environments),
    )


def _moves(solution: Solution, environments: tuple[Environment, ...]) -> tuple[MovedPin, ...]:
    if not solution.inputs:
        return ()
    reasons = dict(solution.inputs.reasons)
    for each in solution.environments:
        reasons |= each.moved
    requests = [each.request for each in solution.environments]
    versions = [environment.versions for environment in environments]
    return tuple(moves_of(solution.inputs.pinned, requests, versions, reasons))


def _with_open_axes(
    session: PlanSession, cell: Cell, solution: Solution, environment: Environment
) -> Environment:
    """Say why jax or torch is not the newest that the entry allows."""
    system, candidate = solution.system, solution.candidate
    target = replace(solution.environments[0].request.target, builds=())
    python = solution.python.version
    held = dict(environment.held)
    jaxes = jax_choices(session, target, cell, system)
    if "jax" in held and (newer := jaxes[: jaxes.index(candidate.jax)]):
        against = objections(cell, system, newer[-1], candidate.torch, python)
        held["jax"] = _passed_over(f"jax {newer[-1].jax}", against)
    torches = torch_choices(session, target, cell)
    if "torch" in environment.versions and candidate.torch:
        earlier = torches[: torches.index(candidate.torch)]
        if others := [t for t in earlier if t and t.version != candidate.torch.version]:
            against = objections(cell, system, candidate.jax, others[-1], python)
            held["torch"] = _passed_over(f"torch {others[-1].pin}", against)
    return environment.model_copy(update={"held": dict(sorted(held.items()))})


def _passed_over(release: str, against: tuple[Finding, ...]) -> str:
    if against:
        return f"{release} is ruled out: {against[0].message}"
    if "+" in release:
        return f"{release} is only on PyTorch's own index, and is taken when the entry names it."
    return f"{release} does not resolve with the rest, or came after the earlier lock."
