"""Filling a cell's `jax` and `torch` from the pins of its project."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from packaging.version import Version

from jaxbake.compat import component_of, cuda_versions, jax_builds, jax_versions
from jaxbake.compat.components import TORCH_FAMILY
from jaxbake.compat.versions import public_of
from jaxbake.errors import BadInput
from jaxbake.matrix import AUTO, Cell, specifier
from jaxbake.pins.model import Pin, ProjectPins
from jaxbake.resolve.base import ANY_GLIBC, base_system
from jaxbake.resolve.candidates.cells import (
    candidates,
    has_candidates,
    listing_target,
    package_constraints,
)
from jaxbake.resolve.project.inputs import project_inputs, unpinned_constraints
from jaxbake.resolve.project.moves import CHOSEN, PROJECT
from jaxbake.resolve.refusal import Refusal, refusal
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.wheels.resolver import Constraint, Resolution

_AXES = ("jax", "torch")


def as_installed(cell: Cell, pinned: ProjectPins) -> ProjectPins:
    """Mark JAX, and torch if used, as installed, even if only an extra or a constraint pins it."""
    brought = {"jax"}
    if cell.torch or any(d.package in TORCH_FAMILY for d in unpinned_constraints(pinned)):
        brought.add("torch")
    pins = [_released(cell, pin) for pin in pinned.pins]
    pins = [replace(pin, installs=True) if pin.name in brought else pin for pin in pins]
    companions = (p for p in pins if CHOSEN.fullmatch(p.name) and p.name not in _AXES)
    if jaxlib := next((pin.version for pin in companions if pin.version), None):
        pinned = replace(pinned, implied=(("jax", _jax_of(public_of(jaxlib))),))
    return replace(pinned, pins=tuple(pins))


def resolvable_first(
    session: PlanSession, cell: Cell, choices: Iterable[tuple[str, ProjectPins]]
) -> Iterator[tuple[str, ProjectPins]]:
    """Put last each Python on which the pins do not resolve: an unpinned JAX would move them."""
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
    """The cell with the project's JAX and torch, and why an axis differs from its pin."""
    cell, pinned = _with_unpinned_capped(session, cell, minor, pinned)
    cell, reasons = _with_pins(session, cell, pinned)
    return cell, pinned, reasons


def resolve_without_cuda(
    session: PlanSession, cell: Cell, minor: str, pinned: ProjectPins, with_packages: bool = True
) -> Resolution | None:
    """Resolve what the project installs, leaving out the pins that depend on the CUDA release."""
    inputs = project_inputs(session.client, pinned, {})
    target = replace(listing_target(session, cell, _glibc(cell)), python=f"{minor}.99")
    target = replace(target, project=inputs.files, overrides=inputs.pinned.overrides)
    # Prefer the pinned releases even where they are not required: their metadata is cached.
    preferred = {pin.name: public_of(pin.version or "0") for pin in inputs.pinned.pins}
    pins = {pin.name: pin for pin in inputs.pinned.pins if pin.name not in target.named}
    constraints = [] if pinned.release("jax") else [Constraint("jax")]  # first, to be the newest
    for name, pin in pins.items():
        if not _depends_on_cuda(cell, pin):
            constraints.append(Constraint(f"{name}=={pin.version}", "", pin.installs))
    for name in TORCH_FAMILY[1:]:
        if name in pins and _depends_on_cuda(cell, pins[name]) and not pinned.release("torch"):
            constraints.append(Constraint(f"{name}=={preferred[name]}", "", pins[name].installs))
    for each in unpinned_constraints(pinned):
        constraints.append(replace(each, installs=each.installs or each.package in _AXES))
    constraints += package_constraints(cell) if with_packages else ()
    return session.resolver.resolve(target, constraints, preferred)


def _released(cell: Cell, pin: Pin) -> Pin:
    """The rules know only releases, so the entry's release replaces a git pin of JAX or torch."""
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


def _with_unpinned_capped(
    session: PlanSession, cell: Cell, minor: str, pinned: ProjectPins
) -> tuple[Cell, ProjectPins]:
    """Cap an unpinned JAX or torch at the newest that the pins allow, so that no pin moves."""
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
            cell = capped if _allowed_on_some_cuda(session, capped) else replace(cell, torch=AUTO)
    elif needs_torch and any(c.package == "torch" for c in unpinned_constraints(pinned)):
        cell = replace(cell, torch=AUTO)
    if needs_jax and "jax" in found:
        capped = replace(cell, jax=f"<={found['jax'].version.public}")
        # If the cap fails only on this Python, keep it: another Python beats moving pins.
        cell = capped if has_candidates(session, replace(capped, python=AUTO)) else cell
    return cell, pinned


def _with_pins(
    session: PlanSession, cell: Cell, pinned: ProjectPins
) -> tuple[Cell, dict[str, str]]:
    reasons, free = {}, []
    for axis in _AXES:
        asked, pin = getattr(cell, axis), pinned.release(axis)
        if pin and asked in (AUTO, None):
            free.append(axis)
        if pin and (asked in (AUTO, None) or specifier(asked).contains(pin, prereleases=True)):
            cell = _with_axes(cell, {axis: pin})
        elif pin:
            reasons[axis] = f"The entry asks for {axis} {asked}"
    is_cpu = (pinned.version("torch") or "").endswith("+cpu")
    if "torch" in free and is_cpu and cell.torch_mode == "shared":
        cell = replace(cell, torch_mode="cpu")
    has_hardware = bool(cell.gpus or cell.driver)
    if not (free and has_hardware) or _allowed_on_some_cuda(session, cell):
        return cell, reasons
    # No CUDA lets these pins run on the entry's hardware. If that is all that is wrong, they move.
    anywhere = replace(cell, gpus=(), driver=None, cudnn=AUTO)
    if _allowed_on_some_cuda(session, anywhere):
        for axes in [*([axis] for axis in reversed(free)), free]:
            if has_candidates(session, opened := _with_axes(cell, dict.fromkeys(axes, AUTO))):
                why = "No CUDA lets the pinned release run on the entry's GPUs and driver. "
                return opened, reasons | dict.fromkeys(axes, why + _objection(session, cell))
    return cell, reasons


def _with_axes(cell: Cell, axes: dict[str, str]) -> Cell:
    return replace(cell, jax=axes.get("jax", cell.jax), torch=axes.get("torch", cell.torch))


def _allowed_on_some_cuda(session: PlanSession, cell: Cell) -> bool:
    own_first = sorted(cuda_versions(), key=lambda each: each != cell.cuda)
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
