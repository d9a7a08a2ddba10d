"""Solving a cell whose `auto` axes are filled from its project."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from jaxbake.compat import Finding, jax_builds
from jaxbake.compat.verdict import errors_in
from jaxbake.compat.versions import numbers
from jaxbake.lock.model import Lock
from jaxbake.matrix import AUTO, Cell
from jaxbake.pins.model import ProjectPins
from jaxbake.pins.reading import own_python, read_project
from jaxbake.resolve.candidates.cells import pythons_with_jaxlib
from jaxbake.resolve.candidates.pairing import python_minors
from jaxbake.resolve.project.axes import (
    as_installed,
    fill_axes,
    resolvable_first,
    resolve_without_cuda,
)
from jaxbake.resolve.project.inputs import project_inputs
from jaxbake.resolve.refusal import Refusal, refusal
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.solver import Solution, solve


def solve_cell(
    session: PlanSession,
    cell: Cell,
    old: Lock | None = None,
    publishers: Collection[str] | None = None,
) -> Solution:
    """Like `solve`, for a cell with or without a project."""
    if not cell.project:
        return solve(session, cell, old, publishers)
    failures = []
    for minor, pinned in resolvable_first(session, cell, _pythons(session, cell, old)):
        exact = cell.python if len(numbers(cell.python)) > 2 and cell.python[0] == "3" else minor
        try:
            whole, pins, reasons = fill_axes(session, replace(cell, python=exact), minor, pinned)
            return solve(session, whole, old, publishers, project_inputs(session, pins, reasons))
        except Refusal as failure:
            failures.append(failure)
    raise Refusal(lambda: _most_telling(failures, failures[0 if own_python(cell) else -1]))


def project_resolves(session: PlanSession, cell: Cell) -> bool:
    """Whether the project's pins and the cell's `packages` resolve, whatever the CUDA."""
    try:
        choices = _pythons(session, cell, None)
    except Refusal:
        return False
    return any(resolve_without_cuda(session, cell, *each) is not None for each in choices)


def _pythons(session: PlanSession, cell: Cell, old: Lock | None) -> list[tuple[str, ProjectPins]]:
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
    minors = pythons_with_jaxlib(session, cell, minors) or minors[-1:]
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
    choices = [(minor, as_installed(cell, pinned)) for minor, pinned in choices if pinned.pins]
    return [each for each in choices if _jax_runs_on(cell, *each)] or choices[:1]


def _jax_runs_on(cell: Cell, minor: str, pinned: ProjectPins) -> bool:
    jax = pinned.release("jax")
    builds = jax_builds(jax) if jax and cell.jax == AUTO else ()
    return not builds or any(build.python.admits(minor) for build in builds)


def _most_telling(failures: list[Refusal], likeliest: Refusal) -> Iterator[Finding]:
    """A failure that another Python would not mend, if there is one."""
    for failure in failures:
        if not any("python" in finding.culprits for finding in errors_in(failure.findings)):
            return iter(failure.findings)
    return iter(likeliest.findings)
