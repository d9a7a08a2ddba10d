"""The `jax` and `torch` that a project gives a cell."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from packaging.version import Version

from jaxbake.compat import component_of, cuda_versions, jax_builds, jax_versions
from jaxbake.compat.components import TORCH_FAMILY
from jaxbake.errors import BadInput
from jaxbake.matrix import AUTO, Cell, specifier
from jaxbake.pins.model import Pin, ProjectPins
from jaxbake.resolve.base import ANY_GLIBC, BaseSystem, base_system
from jaxbake.resolve.candidates.cells import (
    candidates,
    has_candidates,
    listing_target,
    package_constraints,
)
from jaxbake.resolve.project.inputs import project_inputs, unpinned_constraints, with_project
from jaxbake.resolve.project.moves import CHOSEN, PROJECT
from jaxbake.resolve.refusal import Refusal, refusal
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.wheels.resolver import Constraint, Resolution

_AXES = ("jax", "torch")


def as_installed(cell: Cell, pinned: ProjectPins) -> ProjectPins:
    """The image has JAX, and perhaps torch, even where only an extra or a constraint pins it."""
    brought = {"jax"}
    if cell.torch or any(d.package in TORCH_FAMILY for d in unpinned_constraints(pinned)):
        brought.add("torch")
    pins = [_released(cell, pin) for pin in pinned.pins]
    pins = [replace(pin, installs=True) if pin.name in brought else pin for pin in pins]
    companions = (p for p in pins if CHOSEN.fullmatch(p.name) and p.name not in _AXES)
    if jaxlib := next((pin.version for pin in companions if pin.version), None):
        pinned = replace(pinned, implied=(("jax", _jax_of(jaxlib.partition("+")[0])),))
    return replace(pinned, pins=tuple(pins))


def resolvable_first(
    session: PlanSession, cell: Cell, choices: Iterable[tuple[str, ProjectPins]]
) -> Iterator[tuple[str, ProjectPins]]:
    """Where the pins do not resolve, an open JAX would move them. Such Pythons come last."""
    last = []
    for choice in choices:
        is_open = cell.jax == AUTO and not choice[1].release("jax")
        if is_open and resolve_without_cuda(session, cell, *choice, with_packages=False) is None:
            last.append(choice)
        else:
            yield choice
    yield from last


def fill_axes(
    session: PlanSession, cell: Cell, minor: str, pinned: ProjectPins
) -> tuple[Cell, ProjectPins, dict[str, str]]:
    """The cell with the project's JAX and torch, and the reason wherever it has another."""
    cell, pinned = _with_what_is_not_pinned(session, cell, minor, pinned)
    cell, reasons = _with_pins(session, cell, pinned)
    return cell, pinned, reasons


def resolve_without_cuda(
    session: PlanSession, cell: Cell, minor: str, pinned: ProjectPins, with_packages: bool = True
) -> Resolution | None:
    """What the project installs, with whichever builds the index has."""
    inputs = project_inputs(session, pinned, {})
    target = listing_target(session, cell, BaseSystem("", _glibc(cell)))
    target = with_project(replace(target, python=f"{minor}.99"), inputs)
    pins = {pin.name: pin for pin in inputs.pinned.pins if pin.name not in target.named}
    constraints = [Constraint("jax", "")] * (
        not pinned.release("jax")
    )  # first, so that it is the newest
    constraints += [
        Constraint(f"{name}=={pin.version}", "", pin.installs)
        for name, pin in pins.items()
        if not _depends_on_cuda(cell, pin)
    ]
    constraints += [
        Constraint(f"{name}=={_public(pins[name])}", "", pins[name].installs)
        for name in TORCH_FAMILY[1:]
        if name in pins and _depends_on_cuda(cell, pins[name]) and not pinned.release("torch")
    ]
    constraints += [
        replace(d, installs=d.installs or d.package in _AXES) for d in unpinned_constraints(pinned)
    ]
    constraints += package_constraints(cell) if with_packages else ()
    # Where a pin need not hold, its metadata is still the one that is at hand.
    preferred = {pin.name: _public(pin) for pin in inputs.pinned.pins}
    return session.resolver.resolve(target, constraints, preferred)


def _released(cell: Cell, pin: Pin) -> Pin:
    """The rules know only releases, so a commit of JAX or torch gives way to the entry's."""
    is_release = pin.name == "jax" and pin.version in jax_versions()
    if not (pin.git and CHOSEN.fullmatch(pin.name)) or is_release:
        return pin
    axis = "torch" if pin.name == "torch" else "jax"
    if getattr(cell, axis) in (AUTO, None):
        raise refusal(
            "project-commit",
            f"{cell.project} pins {pin.name} to a git commit, and only releases can be judged.",
            [pin.name],
            f"Name the release to use in its place in the entry's `{axis}`.",
            PROJECT,
        )
    return Pin(pin.name, pin.version or "0+git")


def _jax_of(jaxlib: str) -> str:
    having = [jax for jax in jax_versions() if any(b.jaxlib == jaxlib for b in jax_builds(jax))]
    return max(having, key=Version, default=jaxlib)


def _with_what_is_not_pinned(
    session: PlanSession, cell: Cell, minor: str, pinned: ProjectPins
) -> tuple[Cell, ProjectPins]:
    """A JAX or torch without a pin is no newer than the pins allow, so that none has to move."""
    needs_jax = cell.jax == AUTO and not pinned.release("jax")
    needs_torch = cell.torch in (AUTO, None) and not (pinned.release("torch") or pinned.is_complete)
    if not (needs_jax or needs_torch):
        return cell, pinned
    found = resolve_without_cuda(session, cell, minor, pinned, with_packages=False) or {}
    if needs_torch and "torch" in found:
        torch = found["torch"].version.public
        if any(map(pinned.version, TORCH_FAMILY)):
            pinned = replace(pinned, implied=(*pinned.implied, ("torch", torch)))
        else:
            capped = replace(cell, torch=f"<={torch}")
            is_allowed = _is_allowed(session, capped, cuda_versions())
            cell = capped if is_allowed else replace(cell, torch=AUTO)
    elif needs_torch and any(
        constraint.package == "torch" for constraint in unpinned_constraints(pinned)
    ):
        cell = replace(cell, torch=AUTO)
    if needs_jax and "jax" in found:
        capped = replace(cell, jax=f"<={found['jax'].version.public}")
        # Where only this Python is in the way, the next is better than moved pins.
        cell = capped if has_candidates(session, replace(capped, python=AUTO)) else cell
    return cell, pinned


def _public(pin: Pin) -> str:
    return (pin.version or "0").partition("+")[0]


def _with_pins(
    session: PlanSession, cell: Cell, pinned: ProjectPins
) -> tuple[Cell, dict[str, str]]:
    reasons, free = {}, []
    for axis in _AXES:
        asked, pin = getattr(cell, axis), pinned.release(axis)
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


def _is_allowed(session: PlanSession, cell: Cell, cudas: Collection[str]) -> bool:
    own_first = sorted(cudas, key=lambda each: each != cell.cuda)
    return any(has_candidates(session, replace(cell, cuda=cuda)) for cuda in own_first)


def _objection(session: PlanSession, cell: Cell) -> str:
    try:
        candidates(session, cell, base_system(cell))
    except Refusal as refused:
        return refused.findings[0].message
    return ""


def _depends_on_cuda(cell: Cell, pin: Pin) -> bool:
    if pin.name == "jax":
        return cell.jax != AUTO
    is_variant = "+" in (pin.version or "") and not pin.git
    return is_variant or bool(component_of(pin.name)) or pin.name.startswith(("jaxlib", "jax-cuda"))


def _glibc(cell: Cell) -> str:
    try:
        return base_system(cell).glibc
    except (Refusal, BadInput):
        return ANY_GLIBC
