"""Which of a project's pins an environment keeps, and why each of the others moves."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.version import Version

from jaxbake.compat import STANDALONE, Stack, component_of
from jaxbake.compat.components import TORCH_FAMILY
from jaxbake.compat.versions import minor_of, numbers
from jaxbake.lock.model import MovedPin
from jaxbake.pins.model import Pin, ProjectPins
from jaxbake.resolve.environment.conflicts import Cause, Conflict
from jaxbake.resolve.environment.request import Request
from jaxbake.resolve.environment.resolving import resolve_environment
from jaxbake.resolve.refusal import sentence
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.wheels.resolver import Constraint, Resolution

CHOSEN = re.compile(r"jax|jaxlib|jax-cuda\d+-(plugin|pjrt)|torch")  # by the recipe
PROJECT = "the project's file"
_SERVES_CUDA = re.compile(r"nvidia-.*-cu\d+|cuda-(toolkit|bindings|pathfinder)|(pytorch-)?triton")


def pin_constraints(pinned: ProjectPins, request: Request) -> Iterator[Constraint]:
    """All pins but those of JAX and torch themselves, and of another CUDA's libraries."""
    torch = pinned.version("torch")
    same_torch = bool(request.torch and torch and _public(torch) == request.torch.version)
    same_cuda = _is_of_the_cuda(pinned, request)
    for pin in pinned.pins:
        if CHOSEN.fullmatch(pin.name) or _foreign_cuda(pinned, request, pin):
            continue
        installs = pin.installs
        if component_of(pin.name) or (torch and _SERVES_CUDA.fullmatch(pin.name)):
            # They are there for a JAX and a torch, and the image's bring what they need.
            installs &= same_cuda and (same_torch or not torch) and bool(request.cuda)
        follows_torch = pin.name in TORCH_FAMILY and not pin.git  # in its build for one CUDA
        version = _public(pin.version or "") if follows_torch else pin.version
        reason = f"The project pins {pin.name} {pin.version}"
        yield Constraint(f"{pin.name}=={version}", reason, installs, source=PROJECT)


def resolve_moving_pins(
    session: PlanSession, request: Request, empty_stack: Stack, pinned: ProjectPins | None
) -> tuple[Request, Resolution, list[Constraint], dict[str, str]]:
    """Also gives the reason for each pin that had to give way."""
    reasons: dict[str, str] = {}
    while True:
        try:
            return request, *resolve_environment(session, request, empty_stack), reasons
        except Conflict as conflict:
            if not pinned or not (moving := _pin_to_move(request, pinned, conflict.causes)):
                raise
            causes = conflict.causes
        others = [cause for cause in causes if cause.origin != moving]
        reasons[moving.package] = ". ".join(map(str, others))
        request = _with_pin_moved(session, request, moving, others, reasons[moving.package])


def moves_of(
    pinned: ProjectPins,
    requests: Sequence[Request],
    versions: Sequence[Mapping[str, str]],
    reasons: Mapping[str, str],
) -> Iterator[MovedPin]:
    """`versions` are those of each environment."""
    for pin in pinned.pins:
        locked = [each[pin.name] for each in versions if pin.name in each]
        if not pin.version or any(Version(each) == Version(pin.version) for each in locked):
            continue
        now = locked[0] if locked else None
        if now or pin.installs:
            reason = reasons.get(pin.name) or _foreign_cuda(pinned, requests[0], pin)
            reason = reason or _default_reason(requests, pin, now)
            yield MovedPin(name=pin.name, pinned=pin.version, locked=now, reason=sentence(reason))


def _default_reason(requests: Sequence[Request], pin: Pin, now: str | None) -> str:
    if now and _public(now) == _public(pin.version or ""):
        return "It is the same release, in the build that suits the entry"
    if CHOSEN.fullmatch(pin.name) and pin.name != "torch":
        chosen = f"jax {requests[0].pins['jax']} on the entry's CUDA"
        return f"JAX's packages come as one set, that of {chosen}"
    return "The image's builds of JAX and torch do not need it"


def _is_of_the_cuda(pinned: ProjectPins, request: Request) -> bool:
    runtimes = [pin for pin in pinned.pins if (component_of(pin.name) or ("",))[0] == "cudart"]
    # Those of an extra count too: they hold whichever of NVIDIA's wheels the image brings.
    runtimes = [pin for pin in runtimes if pin.installs] or runtimes
    return not runtimes or request.cuda in [minor_of(pin.version or "") for pin in runtimes]


def _foreign_cuda(pinned: ProjectPins, request: Request, pin: Pin) -> str:
    """Why this one of NVIDIA's wheels cannot stay. Empty if it can."""
    component = component_of(pin.name)
    if not component and pin.name != "cuda-toolkit":
        return ""
    if not request.cuda:
        return "With `libraries: system` the base provides NVIDIA's libraries"
    if component and component[0] in STANDALONE:
        fits = component[1] == numbers(request.cuda)[0]
    else:
        fits = _is_of_the_cuda(pinned, request)
        fits &= not component or component[1] == numbers(request.cuda)[0]
    return "" if fits else f"The image has CUDA {request.cuda}, and the pin is of another release"


def _pin_to_move(
    request: Request, pinned: ProjectPins, causes: Sequence[Cause]
) -> Constraint | None:
    """The pin that gives way. None where the project is at odds with itself, or with a wish."""
    pins = [cause for cause in causes if cause.origin.source == PROJECT]
    others = [cause for cause in causes if cause not in pins]
    named = {constraint.package for constraint in request.packages}

    def outranks(cause: Cause) -> bool:
        name = cause.origin.package
        if cause.origin in request.packages:
            return any(pin.origin.package == name for pin in pins)
        if name in request.pins and not cause.origin.rule:
            return _public(request.pins[name]) != pinned.release(name)
        return name not in named or bool(cause.origin.rule)

    checkouts = request.target.project.checkouts if request.target.project else {}
    movable = [cause for cause in pins if cause.origin.package not in checkouts]
    if not movable or not any(map(outranks, others)):
        return None
    return min(movable, key=lambda cause: len(cause.chain)).origin


def _with_pin_moved(
    session: PlanSession, request: Request, moving: Constraint, others: Sequence[Cause], reason: str
) -> Request:
    """The order with the closest release that the others admit in the place of the pin."""
    name, pin = moving.package, Version(moving.text.partition("==")[2])
    bounds = [cause.constraint for cause in others if cause.constraint.package == name]
    allowed = [
        version
        for version in session.finder.find(request.target, name)
        if not version.is_prerelease and all(bound.admits(version) for bound in bounds)
    ]
    instead = [Constraint(name, reason)] if moving.installs else []
    if bounds and allowed:
        later = [version for version in allowed if version > pin]
        closest = min(later) if later else max(allowed)
        instead.append(Constraint(f"{name}=={closest}", reason, False, soft=True))
    overrides = [text for text in request.target.overrides if Constraint(text, "").package != name]
    return replace(
        request,
        target=replace(request.target, overrides=tuple(overrides)),
        project=(*(constraint for constraint in request.project if constraint != moving), *instead),
    )


def _public(version: str) -> str:
    return version.partition("+")[0]
