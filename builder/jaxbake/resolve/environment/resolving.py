"""From an order to a locked environment that the rules accept."""

from collections.abc import Sequence
from dataclasses import replace

from packaging.version import Version

from jaxbake.compat import Stack, judge, limits
from jaxbake.compat.inspection import inspect
from jaxbake.compat.verdict import errors_in
from jaxbake.resolve.environment.conflicts import Conflict
from jaxbake.resolve.environment.from_source import check_tools_exist
from jaxbake.resolve.environment.request import (
    Request,
    asked_cudnn,
    from_limit,
    needed_by_cudnn,
    nvidia_constraints,
    roots,
)
from jaxbake.resolve.refusal import Refusal, refusal
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.wheels.resolver import Constraint, Resolution

_ROUNDS = 5


def resolve_environment(
    session: PlanSession, request: Request, empty_stack: Stack
) -> tuple[Resolution, list[Constraint]]:
    """The wheels, and the demands that they meet. `machine` is a stack without packages."""
    chosen = roots(request)
    _require_available(session, request, [d for d in chosen if d.package in request.pins])
    bounds = _bounds(replace(empty_stack, packages=request.pins))
    # Some limits show only once a version is known, as cuSOLVER's depends on cuBLAS.
    for _ in range(_ROUNDS):
        constraints = [
            *chosen,
            *nvidia_constraints(session, request, [*bounds, *request.project]),
            *bounds,
        ]
        constraints += request.project
        if request.packages:
            _check_packages(session, request, constraints)
        resolution, constraints = _resolve(session, request, [*constraints, *request.packages])
        versions = {name: str(dist.version) for name, dist in resolution.items()}
        stack = replace(empty_stack, packages=versions, complete=True)
        missed = [
            bound
            for bound in _bounds(stack)
            if bound not in bounds and bound.package in versions
            if not bound.admits(Version(versions[bound.package]))
        ]
        lacking = needed_by_cudnn(request, versions)
        if not (missed or lacking):
            break
        chosen += lacking
        bounds += missed
    if inspect(stack).errors:
        raise Refusal(lambda: errors_in(judge(stack)))
    return resolution, constraints


def _bounds(stack: Stack) -> list[Constraint]:
    return [from_limit(limit) for limit in limits(stack) if limit.package != "python"]


def check_without_jax(session: PlanSession, request: Request) -> None:
    """Refuse what no choice of JAX could mend, so that a search need not try each."""
    _require_available(session, request, asked_cudnn(request))
    alone = _require(session, request, request.packages)
    check_tools_exist(session, request, alone)
    if "torch" in alone and not request.torch:
        asked = ", ".join(constraint.text for constraint in request.packages if constraint.installs)
        raise refusal(
            "undeclared-torch",
            f"`packages` ({asked}) brings torch, which the entry does not name, so nothing would "
            "match it to the entry's CUDA and GPUs.",
            ["torch"],
            "Add `torch: auto` to the entry.",
            "the matrix entry",
        )


def _require_available(
    session: PlanSession, request: Request, constraints: Sequence[Constraint]
) -> None:
    for constraint in constraints:
        if not any(map(constraint.admits, session.finder.find(request.target, constraint.package))):
            raise _conflict(session, request, [constraint])


def _require(
    session: PlanSession, request: Request, constraints: Sequence[Constraint]
) -> Resolution:
    resolution = session.resolver.resolve(request.target, constraints)
    if resolution is None:
        raise _conflict(session, request, constraints)
    return resolution


def _check_packages(
    session: PlanSession, request: Request, constraints: Sequence[Constraint]
) -> None:
    """A search's candidates share most of these answers, and so few are resolved in full."""
    hard = [constraint for constraint in constraints if not constraint.soft]
    if not all(
        _has_chance(session, request, each, hard) for each in request.packages if each.installs
    ):
        raise _conflict(session, request, [*hard, *request.packages])
    jax = [constraint for constraint in constraints if constraint.package == "jax"]
    rest = [d for d in constraints if d.package == "torch" or (d.holds and not d.soft)]
    _require(session, request, [*rest, *request.packages])
    # One answer rules out every JAX that is too new for them.
    theirs = _require(session, request, request.packages).get("jax")
    if theirs and request.jax and Version(request.jax.jax) > theirs.version:
        newer = Constraint(f"jax>{theirs.version}", "")
        if session.resolver.resolve(request.target, [newer, *request.packages]) is None:
            raise _conflict(session, request, [*jax, *request.packages])
    _require(session, request, [*jax, *request.packages])


def _resolve(
    session: PlanSession, request: Request, constraints: Sequence[Constraint]
) -> tuple[Resolution, list[Constraint]]:
    def attempt(some: Sequence[Constraint]) -> Resolution | None:
        return session.resolver.resolve(request.target, some, request.old)

    hard = [constraint for constraint in constraints if not constraint.soft]
    preferences = [
        constraint
        for constraint in constraints
        if constraint.soft and _has_chance(session, request, constraint, hard)
    ]
    if resolution := attempt([*hard, *preferences]):
        return resolution, [*hard, *preferences]
    resolution, met = attempt(hard), hard
    if resolution is None:
        raise _conflict(session, request, hard)
    for preference in preferences:
        if better := attempt([*met, preference]):
            resolution, met = better, [*met, preference]
    return resolution, met


def _has_chance(
    session: PlanSession, request: Request, preference: Constraint, hard: Sequence[Constraint]
) -> bool:
    """Spares a resolution where a demand plainly misses a pin."""
    rivals = [
        preference,
        *(constraint for constraint in hard if constraint.package == preference.package),
    ]
    return len(rivals) == 1 or any(
        all(rival.admits(version) for rival in rivals)
        for version in session.finder.find(request.target, preference.package)
    )


def _conflict(session: PlanSession, request: Request, constraints: Sequence[Constraint]) -> Refusal:
    return Conflict(session, request.target, constraints)
