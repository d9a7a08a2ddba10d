"""What one environment asks of the resolver, each line with its reason."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxbake.compat import (
    CudaPatch,
    JaxBuild,
    Limit,
    TorchBuild,
    component_of,
    cuda_release,
    prose_name,
    wheel_name,
)
from jaxbake.compat.versions import numbers
from jaxbake.matrix import AUTO, specifier
from jaxbake.resolve.candidates.releases import cuda_patches
from jaxbake.resolve.session import PlanSession
from jaxbake.resolve.wheels.finder import Distribution, WheelTarget
from jaxbake.resolve.wheels.metadata import extras_of, requirements_of
from jaxbake.resolve.wheels.resolver import Constraint, overridden

_TORCHVISION_AHEAD = 15  # torch 2.N goes with torchvision 0.(N+15)
# Without them `import torchvision` and `torch.compile` fail. Package -> the torch that mends it.
_UNDECLARED_BY_TORCH = {"packaging": (2, 2), "setuptools": (2, 7)}


@dataclass(frozen=True)
class Request:
    """One environment as far as it is decided before resolving."""

    target: WheelTarget
    jax: JaxBuild | None
    torch: TorchBuild | None
    cuda: str | None  # the release that NVIDIA's wheels are held at; None for no such wheels
    cudnn: str = AUTO
    packages: tuple[Constraint, ...] = ()
    old: Mapping[str, str] = field(default_factory=dict)  # pins to keep where they can be
    project: tuple[Constraint, ...] = ()

    @property
    def pins(self) -> dict[str, str]:
        return pins_of(self.jax, self.torch)


def pins_of(jax: JaxBuild | None, torch: TorchBuild | None) -> dict[str, str]:
    return (jax.pins if jax else {}) | ({"torch": torch.pin} if torch else {})


def roots(request: Request) -> list[Constraint]:
    """The builds that were chosen, and what else every such environment has."""
    constraints = []
    for name, version in request.pins.items():
        chosen = f"torch {version}" if name == "torch" else f"jax {request.pins['jax']}"
        reason = f"The entry takes {chosen}"
        reason += f", which goes with {name} {version}" if name not in ("jax", "torch") else ""
        constraints.append(Constraint(f"{name}=={version}", reason))
    if request.torch:
        minor = numbers(request.torch.version)[1]
        mates = {"torchvision": f"0.{minor + _TORCHVISION_AHEAD}", "torchaudio": f"2.{minor}"}
        named = {constraint.package for constraint in (*request.packages, *request.project)}
        constraints += [
            Constraint(
                f"{name}=={release}.*",
                f"It goes with torch {request.torch.version}",
                False,
                soft=True,
            )
            for name, release in mates.items()
            if name in named
        ]
        constraints.append(Constraint("numpy", "torch exchanges arrays through NumPy"))
        constraints += [
            Constraint(name, f"torch {request.torch.version} imports it without requiring it")
            for name, fixed in _UNDECLARED_BY_TORCH.items()
            if numbers(request.torch.version) < fixed
        ]
    return [*constraints, Constraint("pip", "Every environment has pip")]


def asked_cudnn(request: Request) -> list[Constraint]:
    if request.cudnn == AUTO or not request.cuda:
        return []
    text = f"{wheel_name('cudnn', numbers(request.cuda)[0])}{specifier(request.cudnn)}"
    return [Constraint(text, f"The entry asks for cuDNN {request.cudnn}")]


def needed_by_cudnn(request: Request, versions: Mapping[str, str]) -> list[Constraint]:
    """What its metadata omits: see images/fetch/nvrtc.py. torch has a way round the fault."""
    cudnn, nvrtc = versions.get(wheel_name("cudnn", 11)), wheel_name("nvrtc", 11)
    if not (request.jax and cudnn) or numbers(cudnn) >= (8, 8) or nvrtc in versions:
        return []
    return [Constraint(nvrtc, "Without NVRTC, cuDNN before 8.8 aborts at the first convolution")]


def from_limit(limit: Limit) -> Constraint:
    text = limit.package + limit.specifier
    return Constraint(text, limit.reason, False, limit.rule, limit.source, soft=not limit.hard)


def nvidia_constraints(
    session: PlanSession, request: Request, bounds: Sequence[Constraint]
) -> list[Constraint]:
    """NVIDIA's wheels, each held at the CUDA release unless `bounds` or metadata forbid that."""
    if not request.cuda:
        return []
    major = numbers(request.cuda)[0]
    declared = list(_from_metadata(session, request))
    constraints = [constraint for constraint in declared if constraint.installs]
    if request.jax:
        reason = f"jax {request.jax.jax} loads it"
        constraints += [Constraint(name, reason) for name in request.jax.nvidia_wheels]
    constraints += asked_cudnn(request)
    installed = {constraint.package for constraint in (*constraints, *declared)}
    if project := request.target.project:
        installed |= {name for name, pin in project.pins.items() if pin.installs}
    hard = [constraint for constraint in (*declared, *bounds) if not constraint.soft]
    patch = _best_patch(session, request, hard, installed)
    for name, version in patch.pins.items() if patch else ():
        reason = f"CUDA {request.cuda} ships {_prose(name)} {version}"
        constraints += _hold(
            session, request, Constraint(name, reason), version, hard, name in installed
        )
    release = cuda_release(request.cuda)
    for component, chosen in (
        {"nccl": release.nccl, "nvshmem": release.nvshmem}.items() if release else ()
    ):
        name = wheel_name(component, major)
        if chosen and name in installed:
            reason = (
                f"jaxbake takes {_prose(name)} {chosen} for CUDA {request.cuda}, which pins none"
            )
            preference = Constraint(name, reason, soft=True)
            constraints += _hold(
                session, request, preference, chosen, [*hard, *request.packages], True
            )
    return constraints


def names_nvidia_wheels(package: str) -> bool:
    """Whether the metadata of this part of JAX or torch can name NVIDIA's wheels."""
    return package != "jaxlib" and not package.endswith("-pjrt")


def _from_metadata(session: PlanSession, request: Request) -> Iterator[Constraint]:
    """What the metadata of JAX and torch says of NVIDIA's wheels."""

    def needs(dist: Distribution, extras: Sequence[str]) -> list[Requirement]:
        return requirements_of(session.client, dist, request.target.python, extras)

    for name, pin in request.pins.items():
        dist = session.finder.find(request.target, name).get(Version(pin))
        if not dist or not names_nvidia_wheels(name):
            continue
        if name == "jax":
            extras = [request.jax.extra] if request.jax and request.jax.extra else []
        else:
            extras = [
                e for e in extras_of(session.client, dist) if canonicalize_name(e) == "with-cuda"
            ]
        needed = needs(dist, extras)
        for toolkit in [each for each in needed if each.name == "cuda-toolkit"]:
            kits = session.finder.find(request.target, toolkit.name)
            if newest := max(toolkit.specifier.filter(kits), default=None):
                needed += needs(kits[newest], [*toolkit.extras])
        for each in needed:
            if canonicalize_name(each.name) in overridden(request.target):
                continue
            if canonicalize_name(each.name).startswith("nvidia-"):
                # torch installs its own. JAX's extras are too often missing or misspelt to ask for.
                reason, source = f"{name} {pin} requires {each}", f"metadata of {name} {pin}"
                yield Constraint(
                    str(each),
                    reason,
                    name != "torch",
                    source=source,
                    soft=_overstates(request, name, each),
                )


def _overstates(request: Request, package: str, needed: Requirement) -> bool:
    """Old extras ask for a later cuDNN than jaxlib is built against. The rules know better."""
    return package == "jax" and bool(request.jax and request.jax.local) and "cudnn" in needed.name


def _best_patch(
    session: PlanSession, request: Request, hard: Sequence[Constraint], installed: set[str]
) -> CudaPatch | None:
    def misfit(patch: CudaPatch) -> tuple[int, int]:
        pins = {name: Version(pin) for name, pin in patch.pins.items() if name in installed}
        displaced = sum(
            bool(_excluding(hard, name, pin))
            or pin not in session.finder.find(request.target, name)
            for name, pin in pins.items()
        )
        return displaced, -sum(request.old.get(name) == str(pin) for name, pin in pins.items())

    patches = cuda_patches(session, request.target, request.cuda or "")
    return min(patches, key=misfit, default=None)


def _hold(
    session: PlanSession,
    request: Request,
    preference: Constraint,
    version: str,
    hard: Sequence[Constraint],
    used: bool,
) -> list[Constraint]:
    """Pin a wheel to `version`, or to the closest that `firm` allows."""
    name, reason, wanted = preference.package, preference.reason, Version(version)
    if used and (against := _excluding(hard, name, wanted)):
        allowed = [
            v for v in session.finder.find(request.target, name) if not _excluding(hard, name, v)
        ]
        if not allowed:
            return []  # the demands in `firm` collide among themselves, and say so
        later = [other for other in allowed if other > wanted]
        wanted = min(later) if later else max(allowed)
        reason += f", but {against[0].reason}"
    elif (
        used and request.target.project and wanted not in session.finder.find(request.target, name)
    ):
        # A project may bring a component that JAX does without, and whose wheel is yanked.
        available = [
            v for v in session.finder.find(request.target, name) if not _excluding(hard, name, v)
        ]
        wanted = min((other for other in available if other > wanted), default=wanted)
        reason += ", which your sources do not offer"
    return [
        Constraint(
            f"{name}=={wanted}",
            reason,
            False,
            source="metadata of cuda-toolkit",
            soft=preference.soft,
            holds=True,
        )
    ]


def _excluding(constraints: Sequence[Constraint], name: str, version: Version) -> list[Constraint]:
    return [d for d in constraints if d.package == name and not d.admits(version)]


def _prose(package: str) -> str:
    component = component_of(package)
    return prose_name(component[0]) if component else package
