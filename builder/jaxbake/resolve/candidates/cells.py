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
from jaxbake.pins.requirements import package_lines
from jaxbake.resolve.base import ANY_GLIBC, BaseSystem, base_system
from jaxbake.resolve.candidates.pairing import (
    Candidate,
    pair_builds,
    python_minors,
)
from jaxbake.resolve.candidates.releases import cuda_patches, jax_choices, torch_choices
from jaxbake.resolve.environment.from_source import check_tools_exist
from jaxbake.resolve.environment.request import Request
from jaxbake.resolve.refusal import Refusal, refusal
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.wheels.finder import WheelTarget
from jaxbake.resolve.wheels.resolver import Constraint
from jaxbake.sources.routes import routes_for


def candidates(session: PlanSession, cell: Cell, system: BaseSystem) -> Iterator[Candidate]:
    target = listing_target(session, cell, system)
    jaxes = jax_choices(session, target, cell, system)
    found = pair_builds(cell, system, jaxes, torch_choices(session, target, cell))
    if cell.libraries == "wheels" and not cuda_patches(session, target, cell.cuda):
        raise refusal(
            "no-cuda-wheels",
            f"Your sources have no NVIDIA wheels for CUDA {cell.cuda}.",
            ["cuda"],
            "Choose another CUDA release, or take it from the base with `libraries: system`.",
            "metadata of cuda-toolkit",
        )
    return found


def has_candidates(session: PlanSession, cell: Cell) -> bool:
    def ask() -> bool:
        try:
            return any(candidates(session, cell, base_system(cell)))
        except (Refusal, BadInput):
            return False

    return session.allowed.get(cell, ask)


def packages_resolve(session: PlanSession, cell: Cell) -> bool:
    """Whether the cell's `packages` resolve with its JAX, torch and Python, whatever the CUDA."""
    target = listing_target(session, cell, BaseSystem("", ANY_GLIBC))
    packages = package_constraints(cell)
    is_one = not cell.torch or cell.torch_mode == "shared"
    axes = {"jax": cell.jax, "torch": cell.torch or AUTO} if is_one else {}
    bounds = [Constraint(f"{a}{specifier(v)}", "", False) for a, v in axes.items() if v != AUTO]
    has_no_wheels = cell.libraries == "system" and not cell.torch
    minors = pythons_with_jaxlib(session, cell, python_minors(cell))
    for minor in sorted(minors, key=lambda each: each != USUAL_PYTHON):
        request = Request(replace(target, python=f"{minor}.99"), None, None, None)
        resolution = session.resolver.resolve(request.target, packages)
        if resolution is None or (has_no_wheels and any(map(component_of, resolution))):
            continue
        with suppress(Refusal):
            check_tools_exist(session, request, resolution)
            if session.resolver.resolve(request.target, [*packages, *bounds]) is not None:
                return True
    return False


def pythons_with_jaxlib(session: PlanSession, cell: Cell, minors: Iterable[str]) -> list[str]:
    """Without the Pythons that are newer than any jaxlib's, each of which would cost a search."""
    target = listing_target(session, cell, BaseSystem("", ANY_GLIBC))
    newest = session.finder.releases(target, "jaxlib")[:1]
    built = [numbers(m) for each in newest for m in session.finder.pythons(target, "jaxlib", each)]
    return [minor for minor in minors if not built or numbers(minor) <= max(built)]


def listing_target(session: PlanSession, cell: Cell, system: BaseSystem) -> WheelTarget:
    """A target before its Python is chosen: good for listing releases."""
    named = frozenset(
        constraint.package for constraint in package_constraints(cell) if constraint.installs
    )
    routes = routes_for(cell, session.settings)
    return WheelTarget(routes, USUAL_PYTHON, system.glibc, named)


def package_constraints(cell: Cell) -> tuple[Constraint, ...]:
    constraints = []
    for item in package_lines(cell):
        inline = item.text == item.entry
        reason = f"{'`packages`' if inline else item.entry} asks for {item.text}"
        constraints.append(
            _without_cuda_extras(Constraint(item.text, reason, not item.only_constrains))
        )
    return tuple(constraints)


def _without_cuda_extras(constraint: Constraint) -> Constraint:
    """`jax[cuda12]` chooses a build, and the entry has done that."""
    if constraint.package != "jax" or not constraint.requirement.extras:
        return constraint
    bare = Requirement(constraint.text)
    bare.extras = {extra for extra in bare.extras if not extra.lower().startswith("cuda")}
    return replace(constraint, text=str(bare))
