"""From an order to a locked environment that the rules accept."""

from collections.abc import Sequence
from dataclasses import replace

from packaging.version import Version

from jaxbake.compat import Stack, judge, limits
from jaxbake.compat.inspection import inspect
from jaxbake.compat.verdict import errors_in
from jaxbake.resolve.conflicts import Conflict
from jaxbake.resolve.demands import (
    Order,
    asked_cudnn,
    from_limit,
    needed_by_cudnn,
    nvidia_demands,
    roots,
)
from jaxbake.resolve.from_source import check_tools_exist
from jaxbake.resolve.refusal import Refusal, refusal
from jaxbake.resolve.resolver import Demand, Resolution
from jaxbake.resolve.session import Session

_ROUNDS = 5


def resolve_environment(
    session: Session, order: Order, machine: Stack
) -> tuple[Resolution, list[Demand]]:
    """The wheels, and the demands that they meet. `machine` is a stack without packages."""
    chosen = roots(order)
    _require_offered(session, order, [d for d in chosen if d.package in order.pins])
    bounds = _bounds(replace(machine, packages=order.pins))
    # Some limits show only once a version is known, as cuSOLVER's depends on cuBLAS.
    for _ in range(_ROUNDS):
        demands = [*chosen, *nvidia_demands(session, order, [*bounds, *order.project]), *bounds]
        demands += order.project
        if order.packages:
            _check_packages(session, order, demands)
        resolution, demands = _resolve(session, order, [*demands, *order.packages])
        versions = {name: str(offer.version) for name, offer in resolution.items()}
        stack = replace(machine, packages=versions, complete=True)
        missed = [
            bound
            for bound in _bounds(stack)
            if bound not in bounds and bound.package in versions
            if not bound.admits(Version(versions[bound.package]))
        ]
        lacking = needed_by_cudnn(order, versions)
        if not (missed or lacking):
            break
        chosen += lacking
        bounds += missed
    if inspect(stack).errors:
        raise Refusal(lambda: errors_in(judge(stack)))
    return resolution, demands


def _bounds(stack: Stack) -> list[Demand]:
    return [from_limit(limit) for limit in limits(stack) if limit.package != "python"]


def check_apart_from_jax(session: Session, order: Order) -> None:
    """Refuse what no choice of JAX could mend, so that a search need not try each."""
    _require_offered(session, order, asked_cudnn(order))
    alone = _require(session, order, order.packages)
    check_tools_exist(session, order, alone)
    if "torch" in alone and not order.torch:
        asked = ", ".join(demand.text for demand in order.packages if demand.installs)
        raise refusal(
            "undeclared-torch",
            f"`packages` ({asked}) brings torch, which the entry does not name, so nothing would "
            "match it to the entry's CUDA and GPUs.",
            ["torch"],
            "Add `torch: auto` to the entry.",
            "the matrix entry",
        )


def _require_offered(session: Session, order: Order, demands: Sequence[Demand]) -> None:
    for demand in demands:
        if not any(map(demand.admits, session.offers.of(order.target, demand.package))):
            raise _conflict(session, order, [demand])


def _require(session: Session, order: Order, demands: Sequence[Demand]) -> Resolution:
    resolution = session.resolver.resolve(order.target, demands)
    if resolution is None:
        raise _conflict(session, order, demands)
    return resolution


def _check_packages(session: Session, order: Order, demands: Sequence[Demand]) -> None:
    """A search's candidates share most of these answers, and so few are resolved in full."""
    firm = [demand for demand in demands if not demand.yields]
    if not all(_has_chance(session, order, each, firm) for each in order.packages if each.installs):
        raise _conflict(session, order, [*firm, *order.packages])
    jax = [demand for demand in demands if demand.package == "jax"]
    rest = [d for d in demands if d.package == "torch" or (d.holds and not d.yields)]
    _require(session, order, [*rest, *order.packages])
    # One answer rules out every JAX that is too new for them.
    theirs = _require(session, order, order.packages).get("jax")
    if theirs and order.jax and Version(order.jax.jax) > theirs.version:
        newer = Demand(f"jax>{theirs.version}", "")
        if session.resolver.resolve(order.target, [newer, *order.packages]) is None:
            raise _conflict(session, order, [*jax, *order.packages])
    _require(session, order, [*jax, *order.packages])


def _resolve(
    session: Session, order: Order, demands: Sequence[Demand]
) -> tuple[Resolution, list[Demand]]:
    def attempt(some: Sequence[Demand]) -> Resolution | None:
        return session.resolver.resolve(order.target, some, order.old)

    firm = [demand for demand in demands if not demand.yields]
    wishes = [
        demand for demand in demands if demand.yields and _has_chance(session, order, demand, firm)
    ]
    if resolution := attempt([*firm, *wishes]):
        return resolution, [*firm, *wishes]
    resolution, met = attempt(firm), firm
    if resolution is None:
        raise _conflict(session, order, firm)
    for wish in wishes:
        if better := attempt([*met, wish]):
            resolution, met = better, [*met, wish]
    return resolution, met


def _has_chance(session: Session, order: Order, wish: Demand, firm: Sequence[Demand]) -> bool:
    """Spares a resolution where a demand plainly misses a pin."""
    rivals = [wish, *(demand for demand in firm if demand.package == wish.package)]
    return len(rivals) == 1 or any(
        all(rival.admits(version) for rival in rivals)
        for version in session.offers.of(order.target, wish.package)
    )


def _conflict(session: Session, order: Order, demands: Sequence[Demand]) -> Refusal:
    return Conflict(session, order.target, demands)
