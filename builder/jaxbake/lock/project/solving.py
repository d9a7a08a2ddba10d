"""Solving a cell whose `auto` axes are filled from its project."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from jaxbake.compat import Finding, component_of, cuda_versions, jax_builds
from jaxbake.compat.versions import numbers
from jaxbake.errors import BadInput
from jaxbake.lock.foundation import ANY_GLIBC, Foundation, foundation_of
from jaxbake.lock.model import Lock
from jaxbake.lock.project.model import Pin, Pinned
from jaxbake.lock.project.orders import guide_for, with_project
from jaxbake.lock.project.reading import own_python, read_project
from jaxbake.lock.recipes import python_minors
from jaxbake.lock.refusal import Refusal, errors_in, refusal
from jaxbake.lock.resolver import Demand
from jaxbake.lock.session import Session
from jaxbake.lock.solver import Solution, candidates, listing_target, package_demands, solve
from jaxbake.matrix import AUTO, Cell, specifier

_AXES = ("jax", "torch")


def solve_cell(
    session: Session, cell: Cell, old: Lock | None = None, publishers: Collection[str] | None = None
) -> Solution:
    """Like `solve`, for a cell with or without a project."""
    if not cell.project:
        return solve(session, cell, old, publishers)
    failures = []
    for minor, pinned in _pythons(cell, old):
        exact = cell.python if len(numbers(cell.python)) > 2 and cell.python[0] == "3" else minor
        try:
            filled, reasons = _filled(session, replace(cell, python=exact), pinned)
            return solve(session, filled, old, publishers, guide_for(session, pinned, reasons))
        except Refusal as failure:
            failures.append(failure)
    raise Refusal(lambda: _most_telling(failures, failures[0 if own_python(cell) else -1]))


def project_resolves(session: Session, cell: Cell) -> bool:
    """Whether the project's pins and the cell's `packages` resolve, whatever the CUDA."""
    try:
        choices = _pythons(cell, None)
    except Refusal:
        return False
    target = listing_target(session, cell, Foundation("", _glibc(cell)))
    for minor, pinned in choices:
        guide = guide_for(session, pinned, {})
        demands = [
            Demand(f"{pin.name}=={pin.version}", "", pin.installs)
            for pin in guide.pinned.pins
            if pin.name not in target.named and not _depends_on_cuda(cell, pin)
        ]
        seen = with_project(replace(target, python=f"{minor}.99"), guide)
        if session.resolver.resolve(seen, [*demands, *package_demands(cell)]) is not None:
            return True
    return False


def _depends_on_cuda(cell: Cell, pin: Pin) -> bool:
    if pin.name == "jax":
        return cell.jax != AUTO
    is_variant = "+" in (pin.version or "") and not pin.git
    return is_variant or bool(component_of(pin.name)) or pin.name.startswith(("jaxlib", "jax-cuda"))


def _glibc(cell: Cell) -> str:
    try:
        return foundation_of(cell).glibc
    except (Refusal, BadInput):
        return ANY_GLIBC


def _pythons(cell: Cell, old: Lock | None) -> list[tuple[str, Pinned]]:
    """The project's own choice first, then the newest."""
    project = read_project(cell)
    allowed = SpecifierSet(project.requires_python)
    minors = [
        minor
        for minor in python_minors(cell)
        if any(allowed.contains(f"{minor}.{patch}") for patch in range(40))
    ]
    if not minors:
        raise refusal(
            "project-python",
            f"The entry asks for Python {cell.python}, but {cell.project} is locked for {allowed}.",
            ["python"],
            "Leave `python` out, or choose one in that range.",
            "the project's file",
        )
    preferred = [old and ".".join(old.python.version.split(".")[:2]), own_python(cell)]
    minors.sort(key=lambda minor: [minor != each for each in preferred])
    choices = [(minor, project.on(f"{minor}.99")) for minor in minors]
    if not any(pinned.pins for _, pinned in choices):
        raise refusal(
            "project-platform",
            f"{cell.project} pins nothing for Linux on x86_64.",
            ["python"],
            "Lock the project for that platform too.",
            "the project's file",
        )
    choices = [(minor, pinned) for minor, pinned in choices if pinned.pins]
    return [each for each in choices if _jax_runs_on(cell, *each)] or choices[:1]


def _jax_runs_on(cell: Cell, minor: str, pinned: Pinned) -> bool:
    jax = pinned.version("jax")
    builds = jax_builds(jax) if jax and cell.jax == AUTO else ()
    return not builds or any(build.python.admits(minor) for build in builds)


def _filled(session: Session, cell: Cell, pinned: Pinned) -> tuple[Cell, dict[str, str]]:
    """The cell with the project's JAX and torch, and the reason wherever it has another."""
    reasons, free = {}, []
    for axis in _AXES:
        asked, pin = getattr(cell, axis), (pinned.version(axis) or "").partition("+")[0]
        if pin and asked in (AUTO, None):
            free.append(axis)
        if pin and (asked in (AUTO, None) or specifier(asked).contains(pin, prereleases=True)):
            cell = _with(cell, {axis: pin})
        elif pin:
            reasons[axis] = f"The entry asks for {axis} {asked}"
    is_cpu = (pinned.version("torch") or "").endswith("+cpu")
    if "torch" in free and is_cpu and cell.torch_mode == "shared":
        cell = replace(cell, torch_mode="cpu")
    has_hardware = bool(cell.gpus or cell.driver)
    if not (free and has_hardware) or _is_allowed(session, cell, cuda_versions()):
        return cell, reasons
    # No CUDA lets these pins run on the entry's hardware. If that is all that is wrong, they move.
    anywhere = replace(cell, gpus=(), driver=None, cudnn=AUTO)
    if _is_allowed(session, anywhere, cuda_versions()):
        for axes in [*([axis] for axis in reversed(free)), free]:
            if _is_allowed(session, opened := _with(cell, dict.fromkeys(axes, AUTO)), [cell.cuda]):
                why = "No CUDA lets the pinned release run on the entry's GPUs and driver. "
                return opened, reasons | dict.fromkeys(axes, why + _objection(session, cell))
    return cell, reasons


def _with(cell: Cell, axes: dict[str, str]) -> Cell:
    return replace(cell, jax=axes.get("jax", cell.jax), torch=axes.get("torch", cell.torch))


def _is_allowed(session: Session, cell: Cell, cudas: Collection[str]) -> bool:
    for cuda in sorted(cudas, key=lambda each: each != cell.cuda):
        try:
            moved = replace(cell, cuda=cuda)
            return any(candidates(session, moved, foundation_of(moved)))
        except (Refusal, BadInput):
            continue
    return False


def _objection(session: Session, cell: Cell) -> str:
    try:
        candidates(session, cell, foundation_of(cell))
    except Refusal as refused:
        return refused.findings[0].message
    return ""


def _most_telling(failures: list[Refusal], likeliest: Refusal) -> Iterator[Finding]:
    """A failure that another Python would not mend, if there is one."""
    for failure in failures:
        if not any("python" in finding.culprits for finding in errors_in(failure.findings)):
            return iter(failure.findings)
    return iter(likeliest.findings)
