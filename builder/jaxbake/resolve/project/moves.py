"""Which of a project's pins an environment keeps, and why each of the others moves."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.version import Version

from jaxbake.compat import STANDALONE, Stack, component_of
from jaxbake.compat.components import TORCH_FAMILY
from jaxbake.compat.versions import minor_of, numbers
from jaxbake.lock.model import MovedPin
from jaxbake.pins.model import Pin, Pinned
from jaxbake.resolve.conflicts import Claim, Conflict
from jaxbake.resolve.demands import Order
from jaxbake.resolve.environments import resolve_environment
from jaxbake.resolve.refusal import sentence
from jaxbake.resolve.resolver import Demand, Resolution
from jaxbake.resolve.session import Session

CHOSEN = re.compile(r"jax|jaxlib|jax-cuda\d+-(plugin|pjrt)|torch")  # by the recipe
PROJECT = "the project's file"
_SERVES_CUDA = re.compile(r"nvidia-.*-cu\d+|cuda-(toolkit|bindings|pathfinder)|(pytorch-)?triton")


def pin_demands(pinned: Pinned, order: Order) -> Iterator[Demand]:
    """All pins but those of JAX and torch themselves, and of another CUDA's libraries."""
    torch = pinned.version("torch")
    same_torch = bool(order.torch and torch and _public(torch) == order.torch.version)
    same_cuda = _is_of_the_cuda(pinned, order)
    for pin in pinned.pins:
        if CHOSEN.fullmatch(pin.name) or _foreign_cuda(pinned, order, pin):
            continue
        installs = pin.installs
        if component_of(pin.name) or (torch and _SERVES_CUDA.fullmatch(pin.name)):
            # They are there for a JAX and a torch, and the image's bring what they need.
            installs &= same_cuda and (same_torch or not torch) and bool(order.cuda)
        follows_torch = pin.name in TORCH_FAMILY and not pin.git  # in its build for one CUDA
        version = _public(pin.version or "") if follows_torch else pin.version
        reason = f"The project pins {pin.name} {pin.version}"
        yield Demand(f"{pin.name}=={version}", reason, installs, source=PROJECT)


def resolve_moving_pins(
    session: Session, order: Order, machine: Stack, pinned: Pinned | None
) -> tuple[Order, Resolution, list[Demand], dict[str, str]]:
    """Also gives the reason for each pin that had to give way."""
    reasons: dict[str, str] = {}
    while True:
        try:
            return order, *resolve_environment(session, order, machine), reasons
        except Conflict as conflict:
            if not pinned or not (loser := _loser(order, pinned, conflict.claims)):
                raise
            claims = conflict.claims
        others = [claim for claim in claims if claim.origin != loser]
        reasons[loser.package] = ". ".join(map(str, others))
        order = _without(session, order, loser, others, reasons[loser.package])


def moves_of(
    pinned: Pinned,
    orders: Sequence[Order],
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
            reason = reasons.get(pin.name) or _foreign_cuda(pinned, orders[0], pin)
            reason = reason or _follows(orders, pin, now)
            yield MovedPin(name=pin.name, pinned=pin.version, locked=now, reason=sentence(reason))


def _follows(orders: Sequence[Order], pin: Pin, now: str | None) -> str:
    if now and _public(now) == _public(pin.version or ""):
        return "It is the same release, in the build that suits the entry"
    if CHOSEN.fullmatch(pin.name) and pin.name != "torch":
        chosen = f"jax {orders[0].pins['jax']} on the entry's CUDA"
        return f"JAX's packages come as one set, that of {chosen}"
    return "The image's builds of JAX and torch do not need it"


def _is_of_the_cuda(pinned: Pinned, order: Order) -> bool:
    runtimes = [pin for pin in pinned.pins if (component_of(pin.name) or ("",))[0] == "cudart"]
    # Those of an extra count too: they hold whichever of NVIDIA's wheels the image brings.
    runtimes = [pin for pin in runtimes if pin.installs] or runtimes
    return not runtimes or order.cuda in [minor_of(pin.version or "") for pin in runtimes]


def _foreign_cuda(pinned: Pinned, order: Order, pin: Pin) -> str:
    """Why this one of NVIDIA's wheels cannot stay. Empty if it can."""
    component = component_of(pin.name)
    if not component and pin.name != "cuda-toolkit":
        return ""
    if not order.cuda:
        return "With `libraries: system` the base provides NVIDIA's libraries"
    if component and component[0] in STANDALONE:
        fits = component[1] == numbers(order.cuda)[0]
    else:
        fits = _is_of_the_cuda(pinned, order)
        fits &= not component or component[1] == numbers(order.cuda)[0]
    return "" if fits else f"The image has CUDA {order.cuda}, and the pin is of another release"


def _loser(order: Order, pinned: Pinned, claims: Sequence[Claim]) -> Demand | None:
    """The pin that gives way. None where the project is at odds with itself, or with a wish."""
    pins = [claim for claim in claims if claim.origin.source == PROJECT]
    others = [claim for claim in claims if claim not in pins]
    named = {demand.package for demand in order.packages}

    def outranks(claim: Claim) -> bool:
        name = claim.origin.package
        if claim.origin in order.packages:
            return any(pin.origin.package == name for pin in pins)
        if name in order.pins and not claim.origin.rule:
            return _public(order.pins[name]) != pinned.release(name)
        return name not in named or bool(claim.origin.rule)

    checkouts = order.target.project.checkouts if order.target.project else {}
    movable = [claim for claim in pins if claim.origin.package not in checkouts]
    if not movable or not any(map(outranks, others)):
        return None
    return min(movable, key=lambda claim: len(claim.chain)).origin


def _without(
    session: Session, order: Order, loser: Demand, others: Sequence[Claim], reason: str
) -> Order:
    """The order with the closest release that the others admit in the place of the pin."""
    name, pin = loser.package, Version(loser.text.partition("==")[2])
    bounds = [claim.demand for claim in others if claim.demand.package == name]
    allowed = [
        version
        for version in session.offers.of(order.target, name)
        if not version.is_prerelease and all(bound.admits(version) for bound in bounds)
    ]
    instead = [Demand(name, reason)] if loser.installs else []
    if bounds and allowed:
        later = [version for version in allowed if version > pin]
        closest = min(later) if later else max(allowed)
        instead.append(Demand(f"{name}=={closest}", reason, False, yields=True))
    overrides = [text for text in order.target.overrides if Demand(text, "").package != name]
    return replace(
        order,
        target=replace(order.target, overrides=tuple(overrides)),
        project=(*(demand for demand in order.project if demand != loser), *instead),
    )


def _public(version: str) -> str:
    return version.partition("+")[0]
