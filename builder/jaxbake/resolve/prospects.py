"""What a cell asks for and could have, told without solving it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import Requirement

from jaxbake.compat import component_of
from jaxbake.compat.pythons import USUAL_PYTHON
from jaxbake.compat.versions import numbers
from jaxbake.errors import BadInput
from jaxbake.matrix import AUTO, Cell, specifier
from jaxbake.pins.requirements import wanted_packages
from jaxbake.resolve.demands import Order
from jaxbake.resolve.foundation import ANY_GLIBC, Foundation, foundation_of
from jaxbake.resolve.from_source import check_tools_exist
from jaxbake.resolve.offers import Target
from jaxbake.resolve.recipes import (
    Recipe,
    python_minors,
    recipes,
)
from jaxbake.resolve.refusal import Refusal, refusal
from jaxbake.resolve.releases import cuda_patches, jax_choices, torch_choices
from jaxbake.resolve.resolver import Demand
from jaxbake.resolve.session import Session
from jaxbake.sources.routes import routes_for


def candidates(session: Session, cell: Cell, ground: Foundation) -> Iterator[Recipe]:
    target = listing_target(session, cell, ground)
    jaxes = jax_choices(session, target, cell, ground)
    found = recipes(cell, ground, jaxes, torch_choices(session, target, cell))
    if cell.libraries == "wheels" and not cuda_patches(session, target, cell.cuda):
        raise refusal(
            "no-cuda-wheels",
            f"Your sources have no NVIDIA wheels for CUDA {cell.cuda}.",
            ["cuda"],
            "Choose another CUDA release, or take it from the base with `libraries: system`.",
            "metadata of cuda-toolkit",
        )
    return found


def has_candidates(session: Session, cell: Cell) -> bool:
    def ask() -> bool:
        try:
            return any(candidates(session, cell, foundation_of(cell)))
        except (Refusal, BadInput):
            return False

    return session.allowed.get(cell, ask)


def packages_resolve(session: Session, cell: Cell) -> bool:
    """Whether the cell's `packages` resolve with its JAX, torch and Python, whatever the CUDA."""
    target = listing_target(session, cell, Foundation("", ANY_GLIBC))
    packages = package_demands(cell)
    is_one = not cell.torch or cell.torch_mode == "shared"
    axes = {"jax": cell.jax, "torch": cell.torch or AUTO} if is_one else {}
    bounds = [Demand(f"{a}{specifier(v)}", "", False) for a, v in axes.items() if v != AUTO]
    has_no_wheels = cell.libraries == "system" and not cell.torch
    minors = within_reach(session, cell, python_minors(cell))
    for minor in sorted(minors, key=lambda each: each != USUAL_PYTHON):
        order = Order(replace(target, python=f"{minor}.99"), None, None, None)
        resolution = session.resolver.resolve(order.target, packages)
        if resolution is None or (has_no_wheels and any(map(component_of, resolution))):
            continue
        with suppress(Refusal):
            check_tools_exist(session, order, resolution)
            if session.resolver.resolve(order.target, [*packages, *bounds]) is not None:
                return True
    return False


def within_reach(session: Session, cell: Cell, minors: Iterable[str]) -> list[str]:
    """Without the Pythons that are newer than any jaxlib's, each of which would cost a search."""
    target = listing_target(session, cell, Foundation("", ANY_GLIBC))
    newest = session.offers.releases(target, "jaxlib")[:1]
    built = [numbers(m) for each in newest for m in session.offers.pythons(target, "jaxlib", each)]
    return [minor for minor in minors if not built or numbers(minor) <= max(built)]


def listing_target(session: Session, cell: Cell, ground: Foundation) -> Target:
    """A target before its Python is chosen: good for listing releases."""
    named = frozenset(demand.package for demand in package_demands(cell) if demand.installs)
    routes = routes_for(cell, session.settings)
    return Target(routes, USUAL_PYTHON, ground.glibc, named)


def package_demands(cell: Cell) -> tuple[Demand, ...]:
    demands = []
    for item in wanted_packages(cell):
        inline = item.text == item.entry
        reason = f"{'`packages`' if inline else item.entry} asks for {item.text}"
        demands.append(_without_cuda_extras(Demand(item.text, reason, not item.only_constrains)))
    return tuple(demands)


def _without_cuda_extras(demand: Demand) -> Demand:
    """`jax[cuda12]` chooses a build, and the entry has done that."""
    if demand.package != "jax" or not demand.requirement.extras:
        return demand
    bare = Requirement(demand.text)
    bare.extras = {extra for extra in bare.extras if not extra.lower().startswith("cuda")}
    return replace(demand, text=str(bare))
