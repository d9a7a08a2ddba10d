"""A project's pins as parts of the orders of an image's environments."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxbake.compat import Finding
from jaxbake.compat.components import TORCH_FAMILY
from jaxbake.compat.versions import numbers
from jaxbake.pins.model import Pinned
from jaxbake.resolve.demands import Order
from jaxbake.resolve.dependencies import requirements_of
from jaxbake.resolve.offers import Target
from jaxbake.resolve.project.files import ProjectFiles, check_out
from jaxbake.resolve.project.moves import CHOSEN, PROJECT, pin_demands
from jaxbake.resolve.recipes import Recipe
from jaxbake.resolve.resolver import Demand
from jaxbake.resolve.session import Session
from jaxbake.threads import side_by_side


@dataclass(frozen=True)
class Guide:
    """What the solver needs of a project on one Python."""

    pinned: Pinned  # each pin with a version
    files: ProjectFiles
    reasons: Mapping[str, str]  # why JAX or torch is not at its pin

    @property
    def warnings(self) -> list[Finding]:
        if not (names := self.pinned.from_folders):
            return []
        message = f"{', '.join(names)}: pinned to a folder, so taken for the project's own code."
        fix = "If the image needs one of them, pin its version, or name it in `packages`."
        return [Finding("project-folder", "warning", message, names, fix, PROJECT)]


def guide_for(session: Session, pinned: Pinned, reasons: Mapping[str, str]) -> Guide:
    checkouts = {p.name: check_out(session.catalog, p, p.git) for p in pinned.pins if p.git}
    pins = [replace(p, version=checkouts[p.name].version) if p.git else p for p in pinned.pins]
    # A commit stands for its package whatever version others ask for, and so does the project.
    overrides = [text for text in pinned.overrides if Demand(text, "").package not in checkouts]
    overrides += [f"{name}=={checkout.version}" for name, checkout in checkouts.items()]
    pinned = replace(pinned, pins=tuple(pins), overrides=tuple(overrides))
    return Guide(pinned, ProjectFiles(pinned.pins, tuple(checkouts.items())), reasons)


def with_project(target: Target, guide: Guide) -> Target:
    return replace(target, project=guide.files, overrides=guide.pinned.overrides)


def closest_first(found: Iterable[Recipe], pinned: Pinned) -> list[Recipe]:
    """From the pin upwards, then downwards."""

    def distance(version: str | None, pin: str | None) -> tuple[bool, tuple[int, ...]]:
        if not (version and pin):
            return False, ()
        below = numbers(version) < numbers(pin)
        return below, tuple(-part if below else part for part in numbers(version))

    def distances(recipe: Recipe) -> tuple[object, ...]:
        torch = recipe.torch.version if recipe.torch else None
        return distance(recipe.jax.jax, pinned.release("jax")), distance(
            torch, pinned.release("torch")
        )

    return sorted(found, key=distances)


def guided(session: Session, orders: Sequence[Order], guide: Guide) -> list[Order]:
    """With a separate torch, what needs torch goes there, and both environments keep the pins."""
    orders = [replace(order, target=_target(order, guide)) for order in orders]
    names = [pin.name for pin in guide.pinned.pins if pin.installs]
    side_by_side(lambda name: session.offers.of(orders[-1].target, name), names)  # saves time later
    with_torch = _needing_torch(session, orders[-1].target, guide) if len(orders) > 1 else set()
    loose = loose_demands(guide.pinned)
    result = []
    for order in orders:
        demands = [*pin_demands(guide.pinned, order), *loose]
        own = [
            replace(
                each, installs=each.installs and (each.package in with_torch) != bool(order.jax)
            )
            for each in demands
        ]
        result.append(replace(order, project=tuple(own)))
    return result


def loose_demands(pinned: Pinned) -> list[Demand]:
    demands = [Demand(text, f"The project asks for {text}") for text in pinned.unpinned]
    # JAX's extras and plugins choose a CUDA build, and the entry has done that.
    return [
        replace(each, text=f"{each.package}{each.requirement.specifier}", installs=False)
        if CHOSEN.fullmatch(each.package)
        else each
        for each in demands
    ]


def _target(order: Order, guide: Guide) -> Target:
    """An override would also replace what the entry itself asks for."""
    ours = {*order.pins, *(demand.package for demand in order.packages)}
    ours -= guide.files.checkouts.keys()
    target = with_project(order.target, guide)
    overrides = [text for text in target.overrides if Demand(text, "").package not in ours]
    overrides += [
        f"{name}=={pin}"
        for name, pin in order.pins.items()
        if any(Demand(text, "").package == name for text in target.overrides)
    ]
    return replace(target, overrides=tuple(overrides))


def _needing_torch(session: Session, target: Target, guide: Guide) -> set[str]:
    def needs(name: str) -> set[str]:
        pin = guide.files.pins[name]
        offer = session.offers.of(target, name).get(Version(pin.version or "0"))
        stated = requirements_of(session.catalog, offer, target.python) if offer else []
        return {*pin.needs, *(canonicalize_name(needed.name) for needed in stated)}

    names = [pin.name for pin in guide.pinned.pins if pin.installs]
    graph = dict(zip(names, side_by_side(needs, names), strict=True))
    found = {*TORCH_FAMILY, "triton"}
    while more := {name for name in graph if graph[name] & found} - found:
        found |= more
    return found
