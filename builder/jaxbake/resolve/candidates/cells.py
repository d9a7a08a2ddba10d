"""A cell's candidates and the constraints of its `packages`, before resolution."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from packaging.requirements import Requirement

from jaxbake.compat import wheel_name
from jaxbake.compat.lookup import USUAL_PYTHON
from jaxbake.compat.versions import minor_of, numbers
from jaxbake.errors import BadInput
from jaxbake.matrix import Cell
from jaxbake.pins.requirements import package_lines
from jaxbake.resolve.base import ANY_GLIBC, BaseSystem, base_system
from jaxbake.resolve.candidates.by_date import pair_by_date
from jaxbake.resolve.candidates.pairing import (
    Candidate,
    pair_builds,
)
from jaxbake.resolve.candidates.releases import cuda_patches, jax_choices, torch_choices
from jaxbake.resolve.refusal import Refusal, refusal
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.wheels.constraint import Constraint
from jaxbake.resolve.wheels.finder import WheelTarget
from jaxbake.sources.routes import routes_for


def candidates(session: PlanSession, cell: Cell, system: BaseSystem) -> Iterator[Candidate]:
    target = listing_target(session, cell, system.glibc)
    jaxes = jax_choices(session, target, cell, system)
    torches = torch_choices(session, target, cell)
    if cell.as_of:
        found = pair_by_date(session.finder, target, cell, system, jaxes, torches)
    else:
        found = pair_builds(cell, system, jaxes, torches)
    if cell.libraries == "wheels" and not cuda_patches(session, target, cell.cuda):
        raise _no_cuda_wheels(cell)
    return found


def require_cuda_wheels(session: PlanSession, cell: Cell) -> None:
    """Refuse a release that the facts know and the sources, such as a mirror that lags, do not."""
    if cell.libraries == "wheels":
        runtime = wheel_name("cudart", numbers(cell.cuda)[0])
        releases = session.finder.releases(listing_target(session, cell), runtime)
        if cell.cuda not in {minor_of(str(version)) for version in releases}:
            raise _no_cuda_wheels(cell)


def _no_cuda_wheels(cell: Cell) -> Refusal:
    return refusal(
        "no-cuda-wheels",
        f"Your sources have no NVIDIA wheels for CUDA {cell.cuda}.",
        ["cuda"],
        "Choose another CUDA release, or take it from the base with `libraries: system`.",
        "metadata of cuda-toolkit",
    )


def has_candidates(session: PlanSession, cell: Cell) -> bool:
    def ask() -> bool:
        try:
            return any(candidates(session, cell, base_system(cell)))
        except (Refusal, BadInput):
            return False

    return session.allowed.get(cell, ask)


def pythons_with_jaxlib(session: PlanSession, cell: Cell, minors: Iterable[str]) -> list[str]:
    """Drop the Pythons that are newer than any jaxlib's, each of which would cost a search."""
    target = listing_target(session, cell)
    newest = session.finder.releases(target, "jaxlib")[:1]
    built = [numbers(m) for each in newest for m in session.finder.pythons(target, "jaxlib", each)]
    return [minor for minor in minors if not built or numbers(minor) <= max(built)]


def listing_target(session: PlanSession, cell: Cell, glibc: str = ANY_GLIBC) -> WheelTarget:
    """The cell's target before its Python is chosen, which is enough to list releases."""
    named = frozenset(each.package for each in package_constraints(cell) if each.installs)
    routes = routes_for(cell, session.settings)
    return WheelTarget(routes, cell.platform, USUAL_PYTHON, glibc, named, as_of=cell.as_of)


def package_constraints(cell: Cell, keep_extras: bool = False) -> Iterator[Constraint]:
    for item, line in package_lines(cell):
        reason = f"{'`packages`' if line.text == item else item} asks for {line.text}"
        each = Constraint(line.text, reason, line.installs, key="packages")
        yield each if keep_extras else _without_cuda_extras(each)


def _without_cuda_extras(constraint: Constraint) -> Constraint:
    """`jax[cuda12]` would choose a build, which the entry has already done."""
    if constraint.package != "jax" or not constraint.requirement.extras:
        return constraint
    bare = Requirement(constraint.text)
    bare.extras = {extra for extra in bare.extras if not extra.lower().startswith("cuda")}
    return replace(constraint, text=str(bare))
