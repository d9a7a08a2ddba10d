"""The request for one environment, and the constraints that follow from its builds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.version import Version

from jaxbake.compat import JaxBuild, TorchBuild
from jaxbake.compat.lookup import undeclared_imports
from jaxbake.compat.versions import numbers
from jaxbake.matrix import AUTO
from jaxbake.resolve.candidates.pairing import pins_of
from jaxbake.resolve.environment.conflicts import Conflict
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.wheels.constraint import Constraint
from jaxbake.resolve.wheels.dates import tool_floors
from jaxbake.resolve.wheels.finder import Distribution, WheelTarget
from jaxbake.resolve.wheels.resolver import Resolution

_TORCHVISION_AHEAD = 15  # torch 2.N goes with torchvision 0.(N+15)
# Without them `import torchvision` and `torch.compile` fail. Package -> the torch that declares it.
_UNDECLARED_BY_TORCH = {"packaging": (2, 2), "setuptools": (2, 7)}


@dataclass(frozen=True)
class Request:
    """One environment, as far as it is decided before resolution."""

    session: PlanSession
    target: WheelTarget
    jax: JaxBuild | None = None
    torch: TorchBuild | None = None
    cuda: str | None = None  # the release that NVIDIA's wheels are held at; None for no such wheels
    cudnn: str = AUTO
    packages: tuple[Constraint, ...] = ()
    old: Mapping[str, str] = field(default_factory=dict)  # versions to keep where they still fit
    project: tuple[Constraint, ...] = ()
    floors: tuple[Constraint, ...] = ()  # of the packages that are being upgraded
    keys: Mapping[str, str] = field(default_factory=dict)  # `jax` or `torch` -> the key that set it

    @property
    def pins(self) -> dict[str, str]:
        return pins_of(self.jax, self.torch)

    def find(self, package: str) -> dict[Version, Distribution]:
        return self.session.finder.find(self.target, package)

    def requirements(self, dist: Distribution, extras: Iterable[str] = ()) -> list[Requirement]:
        return list(self.session.finder.requirements(self.target, dist, extras))

    def resolve(self, constraints: Sequence[Constraint]) -> Resolution | None:
        return self.session.resolver.resolve(self.target, constraints)

    def require(self, constraints: Sequence[Constraint]) -> Resolution:
        if (resolution := self.resolve(constraints)) is None:
            raise self.conflict(constraints)
        return resolution

    def conflict(self, constraints: Sequence[Constraint]) -> Conflict:
        return Conflict(self.session, self.target, constraints)


@dataclass(frozen=True)
class Resolved:
    request: Request
    resolution: Resolution
    constraints: Sequence[Constraint]  # those that it meets
    moved: Mapping[str, str] = field(default_factory=dict)  # a project's pin -> why it moved


def root_constraints(request: Request) -> Iterator[Constraint]:
    """The chosen builds of JAX and torch, and the packages that always come with them."""
    for name, version in request.pins.items():
        axis = "torch" if name == "torch" else "jax"
        key = request.keys.get(axis)
        who = "project" if key == "project" else "image" if request.project and not key else "entry"
        reason = f"The {who} takes {axis} {request.pins[axis]}"
        reason += f", which goes with {name} {version}" if name not in ("jax", "torch") else ""
        yield Constraint(f"{name}=={version}", reason, key=key)
    for row in undeclared_imports(request.pins.get("jax", "")):
        reason = f"{row.importer} in jax {request.pins['jax']} imports it without requiring it"
        yield Constraint(row.package, reason, source=row.source, recorded=True)
    if torch := request.torch and request.torch.version:
        minor = numbers(torch)[1]
        mates = {"torchvision": f"0.{minor + _TORCHVISION_AHEAD}", "torchaudio": f"2.{minor}"}
        for name, release in mates.items():
            if any(each.package == name for each in (*request.packages, *request.project)):
                reason = f"It goes with torch {torch}"
                yield Constraint(f"{name}=={release}.*", reason, False, soft=True)
        yield Constraint("numpy", "torch exchanges arrays through NumPy")
        for name, fixed in _UNDECLARED_BY_TORCH.items():
            if numbers(torch) < fixed:
                yield Constraint(name, f"torch {torch} imports it without requiring it")
    yield Constraint("pip", "Every environment has pip")
    yield from tool_floors(request.target)
