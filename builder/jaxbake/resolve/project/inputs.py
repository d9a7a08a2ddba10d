"""A project's pins as parts of the orders of an image's environments."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxbake.compat import Finding
from jaxbake.compat.components import TORCH_FAMILY
from jaxbake.compat.versions import numbers
from jaxbake.pins.model import ProjectPins
from jaxbake.resolve.candidates.pairing import Candidate
from jaxbake.resolve.environment.request import Request
from jaxbake.resolve.project.moves import CHOSEN, PROJECT, pin_constraints
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.wheels.finder import WheelTarget
from jaxbake.resolve.wheels.metadata import requirements_of
from jaxbake.resolve.wheels.pinned import PinnedFiles, check_out
from jaxbake.resolve.wheels.resolver import Constraint
from jaxbake.threads import side_by_side


@dataclass(frozen=True)
class ProjectInputs:
    """What the solver needs of a project on one Python."""

    pinned: ProjectPins  # each pin with a version
    files: PinnedFiles
    reasons: Mapping[str, str]  # why JAX or torch is not at its pin

    @property
    def warnings(self) -> list[Finding]:
        if not (names := self.pinned.from_folders):
            return []
        message = f"{', '.join(names)}: pinned to a folder, so taken for the project's own code."
        fix = "If the image needs one of them, pin its version, or name it in `packages`."
        return [Finding("project-folder", "warning", message, names, fix, PROJECT)]


def project_inputs(
    session: PlanSession, pinned: ProjectPins, reasons: Mapping[str, str]
) -> ProjectInputs:
    checkouts = {p.name: check_out(session.client, p, p.git) for p in pinned.pins if p.git}
    pins = [replace(p, version=checkouts[p.name].version) if p.git else p for p in pinned.pins]
    # A commit stands for its package whatever version others ask for, and so does the project.
    overrides = [text for text in pinned.overrides if Constraint(text, "").package not in checkouts]
    overrides += [f"{name}=={checkout.version}" for name, checkout in checkouts.items()]
    pinned = replace(pinned, pins=tuple(pins), overrides=tuple(overrides))
    return ProjectInputs(pinned, PinnedFiles(pinned.pins, tuple(checkouts.items())), reasons)


def with_project(target: WheelTarget, inputs: ProjectInputs) -> WheelTarget:
    return replace(target, project=inputs.files, overrides=inputs.pinned.overrides)


def closest_first(found: Iterable[Candidate], pinned: ProjectPins) -> list[Candidate]:
    """From the pin upwards, then downwards."""

    def distance(version: str | None, pin: str | None) -> tuple[bool, tuple[int, ...]]:
        if not (version and pin):
            return False, ()
        below = numbers(version) < numbers(pin)
        return below, tuple(-part if below else part for part in numbers(version))

    def distances(candidate: Candidate) -> tuple[object, ...]:
        torch = candidate.torch.version if candidate.torch else None
        return distance(candidate.jax.jax, pinned.release("jax")), distance(
            torch, pinned.release("torch")
        )

    return sorted(found, key=distances)


def with_project_pins(
    session: PlanSession, requests: Sequence[Request], inputs: ProjectInputs
) -> list[Request]:
    """With a separate torch, what needs torch goes there, and both environments keep the pins."""
    requests = [replace(request, target=_target(request, inputs)) for request in requests]
    names = [pin.name for pin in inputs.pinned.pins if pin.installs]
    side_by_side(
        lambda name: session.finder.find(requests[-1].target, name), names
    )  # saves time later
    with_torch = (
        _needing_torch(session, requests[-1].target, inputs) if len(requests) > 1 else set()
    )
    loose = unpinned_constraints(inputs.pinned)
    result = []
    for request in requests:
        constraints = [*pin_constraints(inputs.pinned, request), *loose]
        own = [
            replace(
                each, installs=each.installs and (each.package in with_torch) != bool(request.jax)
            )
            for each in constraints
        ]
        result.append(replace(request, project=tuple(own)))
    return result


def unpinned_constraints(pinned: ProjectPins) -> list[Constraint]:
    constraints = [Constraint(text, f"The project asks for {text}") for text in pinned.unpinned]
    # JAX's extras and plugins choose a CUDA build, and the entry has done that.
    return [
        replace(each, text=f"{each.package}{each.requirement.specifier}", installs=False)
        if CHOSEN.fullmatch(each.package)
        else each
        for each in constraints
    ]


def _target(request: Request, inputs: ProjectInputs) -> WheelTarget:
    """An override would also replace what the entry itself asks for."""
    ours = {*request.pins, *(constraint.package for constraint in request.packages)}
    ours -= inputs.files.checkouts.keys()
    target = with_project(request.target, inputs)
    overrides = [text for text in target.overrides if Constraint(text, "").package not in ours]
    overrides += [
        f"{name}=={pin}"
        for name, pin in request.pins.items()
        if any(Constraint(text, "").package == name for text in target.overrides)
    ]
    return replace(target, overrides=tuple(overrides))


def _needing_torch(session: PlanSession, target: WheelTarget, inputs: ProjectInputs) -> set[str]:
    def needs(name: str) -> set[str]:
        pin = inputs.files.pins[name]
        dist = session.finder.find(target, name).get(Version(pin.version or "0"))
        declared = requirements_of(session.client, dist, target.python) if dist else []
        return {*pin.needs, *(canonicalize_name(needed.name) for needed in declared)}

    names = [pin.name for pin in inputs.pinned.pins if pin.installs]
    graph = dict(zip(names, side_by_side(needs, names), strict=True))
    found = {*TORCH_FAMILY, "triton"}
    while more := {name for name in graph if graph[name] & found} - found:
        found |= more
    return found
