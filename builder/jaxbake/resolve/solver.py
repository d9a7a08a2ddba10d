"""The newest stack that works for a cell."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from jaxbake.compat import component_of
from jaxbake.compat.components import TORCH_FAMILY
from jaxbake.lock.model import CondaPackage, Lock, Python
from jaxbake.lock.verdict import empty_stacks
from jaxbake.matrix import AUTO, Cell, specifier
from jaxbake.resolve.base import BaseSystem, base_system
from jaxbake.resolve.candidates.cells import candidates, listing_target, package_constraints
from jaxbake.resolve.candidates.pairing import Candidate, external_jax, external_torch
from jaxbake.resolve.candidates.prefetch import prefetching
from jaxbake.resolve.environment.conflicts import Conflict
from jaxbake.resolve.environment.devel import solve_toolchain, with_build_tools
from jaxbake.resolve.environment.from_source import check_files
from jaxbake.resolve.environment.request import Request
from jaxbake.resolve.environment.resolving import check_without_jax
from jaxbake.resolve.project.inputs import ProjectInputs, closest_first, with_project_pins
from jaxbake.resolve.project.moves import resolve_moving_pins
from jaxbake.resolve.refusal import Refusal, refusal
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.wheels.finder import WheelTarget
from jaxbake.resolve.wheels.metadata import applies
from jaxbake.resolve.wheels.resolver import Constraint, Resolution


@dataclass(frozen=True)
class Resolved:
    request: Request
    resolution: Resolution
    constraints: Sequence[Constraint]
    moved: Mapping[str, str]  # a pin of the project -> why it gave way


@dataclass(frozen=True)
class Solution:
    system: BaseSystem
    candidate: Candidate
    python: Python
    environments: tuple[Resolved, ...]  # the main one, then a separate torch
    cell: Cell  # with what its project fills in
    inputs: ProjectInputs | None
    toolchain: tuple[CondaPackage, ...]


def solve(
    session: PlanSession,
    cell: Cell,
    old: Lock | None = None,
    publishers: Collection[str] | None = None,
    inputs: ProjectInputs | None = None,
) -> Solution:
    """Raises Refusal. With `publishers`, only those sources beyond the index may be used."""
    system = base_system(cell)
    packages = package_constraints(cell)
    target = listing_target(session, cell, system)
    found = _old_first(candidates(session, cell, system), old)
    if inputs:
        found = closest_first(found, inputs.pinned)
    toolchain = solve_toolchain(session, cell, system, old)
    failures: list[Refusal] = []
    minor = cell.python
    hopeless: set[tuple[str, str | None]] = set()  # whatever the JAX
    still_open: set[str] = set()  # Pythons whose last failure another candidate may mend
    for candidate in prefetching(session.finder, target, found, still_open):
        if publishers is not None and any(b.publisher not in publishers for b in candidate.builds):
            continue
        torch = candidate.torch.pin if candidate.torch else None
        for minor in _pythons(session, target, candidate, old):
            if (minor, torch) in hopeless:
                continue
            wanted = str(specifier(cell.python))
            python = session.conda.solve_python(
                minor, wanted, system.glibc, old.python if old else None
            )
            if python is None:
                continue
            still_open.discard(python.version)
            requests = _requests(
                session, cell, candidate, replace(target, python=python.version), packages, old
            )
            requests = with_build_tools(
                cell, with_project_pins(session, requests, inputs) if inputs else requests
            )
            try:
                for request in requests:
                    check_without_jax(session, request)
            except Refusal as failure:
                failures.append(failure)
                hopeless.add((minor, torch))
                continue
            try:
                environments = tuple(_resolved(session, cell, system, requests, inputs))
                return Solution(system, candidate, python, environments, cell, inputs, toolchain)
            except Refusal as failure:
                failures.append(failure)
                is_the_projects = inputs and _is_of_the_project_alone(failure, requests)
                if is_the_projects or _packages_bring_libraries(session, requests[0]):
                    hopeless.add((minor, torch))
                elif cell.libraries == "wheels":
                    still_open.add(python.version)
    raise failures[0] if failures else _no_python(cell, minor)


def _is_of_the_project_alone(failure: Refusal, requests: Sequence[Request]) -> bool:
    """Then no other JAX would mend it."""
    own = {
        constraint for request in requests for constraint in (*request.project, *request.packages)
    }
    return isinstance(failure, Conflict) and all(
        cause.origin in own and not cause.constraint.package.startswith("jax")
        for cause in failure.causes
    )


def _packages_bring_libraries(session: PlanSession, request: Request) -> bool:
    """Where the base provides them. No other JAX would mend that either."""
    brought = None if request.cuda else session.resolver.resolve(request.target, request.packages)
    return any(map(component_of, brought or ()))


def _old_first(found: Iterable[Candidate], old: Lock | None) -> Iterable[Candidate]:
    if not old:
        return found
    jax, torch = old.main.versions.get("jax"), old.environments[-1].versions.get("torch")
    return sorted(found, key=lambda r: (r.jax.jax != jax, bool(r.torch and r.torch.pin != torch)))


def _pythons(
    session: PlanSession, target: WheelTarget, candidate: Candidate, old: Lock | None
) -> list[str]:
    minors = list(candidate.pythons)
    if candidate.jax.python.last is None and len(minors) > 1:  # newer than the facts
        built = session.finder.pythons(target, "jaxlib", Version(candidate.jax.jaxlib))
        minors = [minor for minor in minors if minor in built] or minors
    return sorted(minors, key=lambda m: not (old and old.python.version.startswith(f"{m}.")))


def _requests(
    session: PlanSession,
    cell: Cell,
    candidate: Candidate,
    target: WheelTarget,
    packages: Sequence[Constraint],
    old: Lock | None,
) -> list[Request]:
    packages = [
        replace(constraint, text=constraint.text.partition(";")[0].strip())
        for constraint in packages
        if applies(constraint.requirement, target.python)
    ]
    wheels = cell.libraries == "wheels"
    main = Request(
        replace(target, builds=candidate.builds),
        candidate.jax,
        candidate.torch,
        cell.cuda if wheels else None,
        cell.cudnn,
        tuple(packages),
        old.main.versions if old else {},
    )
    if not candidate.torch or cell.torch_mode != "separate":
        return [main]
    for_torch = [d for d in packages if d.installs and _needs_torch(session, target, d)]
    constraints = [constraint for constraint in packages if not constraint.installs]
    torch = Request(
        replace(target, builds=external_torch(candidate.torch)),
        None,
        candidate.torch,
        ".".join((candidate.torch.cuda or "").split(".")[:2]),
        packages=(*for_torch, *constraints),
        old=old.torch.versions if old and old.torch else {},
    )
    rest = tuple(constraint for constraint in packages if constraint not in for_torch)
    only_jax = replace(target, builds=external_jax(candidate.jax))
    return [replace(main, target=only_jax, torch=None, packages=rest), torch]


def _needs_torch(session: PlanSession, target: WheelTarget, constraint: Constraint) -> bool:
    if constraint.package in TORCH_FAMILY:
        return True
    return "torch" in (session.resolver.resolve(target, [constraint]) or {})


def _resolved(
    session: PlanSession,
    cell: Cell,
    system: BaseSystem,
    requests: Sequence[Request],
    inputs: ProjectInputs | None,
) -> Iterator[Resolved]:
    stacks = empty_stacks(cell, system.cudnn, requests[0].target.python)
    pinned = inputs.pinned if inputs else None
    for asked, empty_stack in zip(requests, stacks, strict=False):
        request, resolution, constraints, moved = resolve_moving_pins(
            session, asked, empty_stack, pinned
        )
        check_files(session, request, resolution)
        if empty_stack.libraries == "system" and (second := list(filter(component_of, resolution))):
            raise refusal(
                "two-providers",
                f"`packages` brings {', '.join(second)}, and with `libraries: system` the base "
                "provides NVIDIA's libraries, so one process would load two copies.",
                second,
                "Use `libraries: wheels`, or leave out the package that brings them.",
                "the matrix entry",
            )
        yield Resolved(request, resolution, constraints, moved)


def _no_python(cell: Cell, minor: str) -> Refusal:
    asked = minor if cell.python == AUTO else cell.python
    return refusal(
        "no-python",
        f"conda-forge has no CPython {asked} for Linux on x86_64.",
        ["python"],
        "Choose another Python, or give only major.minor.",
        "the conda-forge channel",
    )
