"""The newest stack that works for a cell."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from jaxbake.compat import component_of
from jaxbake.compat.components import TORCH_FAMILY
from jaxbake.lock.model import CondaPackage, Lock, Python
from jaxbake.lock.verdict import machines
from jaxbake.matrix import AUTO, Cell, specifier
from jaxbake.resolve.conflicts import Conflict
from jaxbake.resolve.demands import Order
from jaxbake.resolve.dependencies import applies
from jaxbake.resolve.devel import solve_toolchain, with_build_tools
from jaxbake.resolve.environments import check_apart_from_jax
from jaxbake.resolve.foundation import Foundation, foundation_of
from jaxbake.resolve.from_source import check_files
from jaxbake.resolve.offers import Target
from jaxbake.resolve.project.moves import resolve_moving_pins
from jaxbake.resolve.project.orders import Guide, closest_first, guided
from jaxbake.resolve.prospects import candidates, listing_target, package_demands
from jaxbake.resolve.read_ahead import reading_ahead
from jaxbake.resolve.recipes import Recipe, jax_outside, torch_outside
from jaxbake.resolve.refusal import Refusal, refusal
from jaxbake.resolve.resolver import Demand, Resolution
from jaxbake.resolve.session import Session


@dataclass(frozen=True)
class Resolved:
    order: Order
    resolution: Resolution
    demands: Sequence[Demand]
    moved: Mapping[str, str]  # a pin of the project -> why it gave way


@dataclass(frozen=True)
class Solution:
    ground: Foundation
    recipe: Recipe
    python: Python
    environments: tuple[Resolved, ...]  # the main one, then a separate torch
    cell: Cell  # with what its project fills in
    guide: Guide | None
    toolchain: tuple[CondaPackage, ...]


def solve(
    session: Session,
    cell: Cell,
    old: Lock | None = None,
    publishers: Collection[str] | None = None,
    guide: Guide | None = None,
) -> Solution:
    """Raises Refusal. With `publishers`, only those sources beyond the index may be used."""
    ground = foundation_of(cell)
    packages = package_demands(cell)
    target = listing_target(session, cell, ground)
    found = _old_first(candidates(session, cell, ground), old)
    if guide:
        found = closest_first(found, guide.pinned)
    toolchain = solve_toolchain(session, cell, ground, old)
    failures: list[Refusal] = []
    minor = cell.python
    hopeless: set[tuple[str, str | None]] = set()  # whatever the JAX
    still_open: set[str] = set()  # Pythons whose last failure another candidate may mend
    for recipe in reading_ahead(session.offers, target, found, still_open):
        if publishers is not None and any(b.publisher not in publishers for b in recipe.builds):
            continue
        torch = recipe.torch.pin if recipe.torch else None
        for minor in _pythons(session, target, recipe, old):
            if (minor, torch) in hopeless:
                continue
            wanted = str(specifier(cell.python))
            python = session.pythons.solve(minor, wanted, ground.glibc, old.python if old else None)
            if python is None:
                continue
            still_open.discard(python.version)
            orders = _orders(
                session, cell, recipe, replace(target, python=python.version), packages, old
            )
            orders = with_build_tools(cell, guided(session, orders, guide) if guide else orders)
            try:
                for order in orders:
                    check_apart_from_jax(session, order)
            except Refusal as failure:
                failures.append(failure)
                hopeless.add((minor, torch))
                continue
            try:
                environments = tuple(_resolved(session, cell, ground, orders, guide))
                return Solution(ground, recipe, python, environments, cell, guide, toolchain)
            except Refusal as failure:
                failures.append(failure)
                is_the_projects = guide and _is_of_the_project_alone(failure, orders)
                if is_the_projects or _packages_bring_libraries(session, orders[0]):
                    hopeless.add((minor, torch))
                elif cell.libraries == "wheels":
                    still_open.add(python.version)
    raise failures[0] if failures else _no_python(cell, minor)


def _is_of_the_project_alone(failure: Refusal, orders: Sequence[Order]) -> bool:
    """Then no other JAX would mend it."""
    own = {demand for order in orders for demand in (*order.project, *order.packages)}
    return isinstance(failure, Conflict) and all(
        claim.origin in own and not claim.demand.package.startswith("jax")
        for claim in failure.claims
    )


def _packages_bring_libraries(session: Session, order: Order) -> bool:
    """Where the base provides them. No other JAX would mend that either."""
    brought = None if order.cuda else session.resolver.resolve(order.target, order.packages)
    return any(map(component_of, brought or ()))


def _old_first(found: Iterable[Recipe], old: Lock | None) -> Iterable[Recipe]:
    if not old:
        return found
    jax, torch = old.main.versions.get("jax"), old.environments[-1].versions.get("torch")
    return sorted(found, key=lambda r: (r.jax.jax != jax, bool(r.torch and r.torch.pin != torch)))


def _pythons(session: Session, target: Target, recipe: Recipe, old: Lock | None) -> list[str]:
    minors = list(recipe.pythons)
    if recipe.jax.python.last is None and len(minors) > 1:  # newer than the facts
        built = session.offers.pythons(target, "jaxlib", Version(recipe.jax.jaxlib))
        minors = [minor for minor in minors if minor in built] or minors
    return sorted(minors, key=lambda m: not (old and old.python.version.startswith(f"{m}.")))


def _orders(
    session: Session,
    cell: Cell,
    recipe: Recipe,
    target: Target,
    packages: Sequence[Demand],
    old: Lock | None,
) -> list[Order]:
    packages = [
        replace(demand, text=demand.text.partition(";")[0].strip())
        for demand in packages
        if applies(demand.requirement, target.python)
    ]
    wheels = cell.libraries == "wheels"
    main = Order(
        replace(target, builds=recipe.builds),
        recipe.jax,
        recipe.torch,
        cell.cuda if wheels else None,
        cell.cudnn,
        tuple(packages),
        old.main.versions if old else {},
    )
    if not recipe.torch or cell.torch_mode != "separate":
        return [main]
    for_torch = [d for d in packages if d.installs and _needs_torch(session, target, d)]
    constraints = [demand for demand in packages if not demand.installs]
    torch = Order(
        replace(target, builds=torch_outside(recipe.torch)),
        None,
        recipe.torch,
        ".".join((recipe.torch.cuda or "").split(".")[:2]),
        packages=(*for_torch, *constraints),
        old=old.torch.versions if old and old.torch else {},
    )
    rest = tuple(demand for demand in packages if demand not in for_torch)
    only_jax = replace(target, builds=jax_outside(recipe.jax))
    return [replace(main, target=only_jax, torch=None, packages=rest), torch]


def _needs_torch(session: Session, target: Target, demand: Demand) -> bool:
    if demand.package in TORCH_FAMILY:
        return True
    return "torch" in (session.resolver.resolve(target, [demand]) or {})


def _resolved(
    session: Session, cell: Cell, ground: Foundation, orders: Sequence[Order], guide: Guide | None
) -> Iterator[Resolved]:
    stacks = machines(cell, ground.cudnn, orders[0].target.python)
    pinned = guide.pinned if guide else None
    for asked, machine in zip(orders, stacks, strict=False):
        order, resolution, demands, moved = resolve_moving_pins(session, asked, machine, pinned)
        check_files(session, order, resolution)
        if machine.libraries == "system" and (second := list(filter(component_of, resolution))):
            raise refusal(
                "two-providers",
                f"`packages` brings {', '.join(second)}, and with `libraries: system` the base "
                "provides NVIDIA's libraries, so one process would load two copies.",
                second,
                "Use `libraries: wheels`, or leave out the package that brings them.",
                "the matrix entry",
            )
        yield Resolved(order, resolution, demands, moved)


def _no_python(cell: Cell, minor: str) -> Refusal:
    asked = minor if cell.python == AUTO else cell.python
    return refusal(
        "no-python",
        f"conda-forge has no CPython {asked} for Linux on x86_64.",
        ["python"],
        "Choose another Python, or give only major.minor.",
        "the conda-forge channel",
    )
