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
from jaxbake.resolve.dependencies import extras_of, requirements_of
from jaxbake.resolve.offers import Offer, Target
from jaxbake.resolve.releases import cuda_patches
from jaxbake.resolve.resolver import Demand, overridden
from jaxbake.resolve.session import Session

_TORCHVISION_AHEAD = 15  # torch 2.N goes with torchvision 0.(N+15)
# Without them `import torchvision` and `torch.compile` fail. Package -> the torch that mends it.
_UNDECLARED_BY_TORCH = {"packaging": (2, 2), "setuptools": (2, 7)}


@dataclass(frozen=True)
class Order:
    """One environment as far as it is decided before resolving."""

    target: Target
    jax: JaxBuild | None
    torch: TorchBuild | None
    cuda: str | None  # the release that NVIDIA's wheels are held at; None for no such wheels
    cudnn: str = AUTO
    packages: tuple[Demand, ...] = ()
    old: Mapping[str, str] = field(default_factory=dict)  # pins to keep where they can be
    project: tuple[Demand, ...] = ()

    @property
    def pins(self) -> dict[str, str]:
        return pins_of(self.jax, self.torch)


def pins_of(jax: JaxBuild | None, torch: TorchBuild | None) -> dict[str, str]:
    return (jax.pins if jax else {}) | ({"torch": torch.pin} if torch else {})


def roots(order: Order) -> list[Demand]:
    """The builds that were chosen, and what else every such environment has."""
    demands = []
    for name, version in order.pins.items():
        chosen = f"torch {version}" if name == "torch" else f"jax {order.pins['jax']}"
        reason = f"The entry takes {chosen}"
        reason += f", which goes with {name} {version}" if name not in ("jax", "torch") else ""
        demands.append(Demand(f"{name}=={version}", reason))
    if order.torch:
        minor = numbers(order.torch.version)[1]
        mates = {"torchvision": f"0.{minor + _TORCHVISION_AHEAD}", "torchaudio": f"2.{minor}"}
        named = {demand.package for demand in (*order.packages, *order.project)}
        demands += [
            Demand(
                f"{name}=={release}.*",
                f"It goes with torch {order.torch.version}",
                False,
                yields=True,
            )
            for name, release in mates.items()
            if name in named
        ]
        demands.append(Demand("numpy", "torch exchanges arrays through NumPy"))
        demands += [
            Demand(name, f"torch {order.torch.version} imports it without requiring it")
            for name, fixed in _UNDECLARED_BY_TORCH.items()
            if numbers(order.torch.version) < fixed
        ]
    return [*demands, Demand("pip", "Every environment has pip")]


def asked_cudnn(order: Order) -> list[Demand]:
    if order.cudnn == AUTO or not order.cuda:
        return []
    text = f"{wheel_name('cudnn', numbers(order.cuda)[0])}{specifier(order.cudnn)}"
    return [Demand(text, f"The entry asks for cuDNN {order.cudnn}")]


def needed_by_cudnn(order: Order, versions: Mapping[str, str]) -> list[Demand]:
    """What its metadata omits: see images/fetch/nvrtc.py. torch has a way round the fault."""
    cudnn, nvrtc = versions.get(wheel_name("cudnn", 11)), wheel_name("nvrtc", 11)
    if not (order.jax and cudnn) or numbers(cudnn) >= (8, 8) or nvrtc in versions:
        return []
    return [Demand(nvrtc, "Without NVRTC, cuDNN before 8.8 aborts at the first convolution")]


def from_limit(limit: Limit) -> Demand:
    text = limit.package + limit.specifier
    return Demand(text, limit.reason, False, limit.rule, limit.source, yields=not limit.hard)


def nvidia_demands(session: Session, order: Order, bounds: Sequence[Demand]) -> list[Demand]:
    """NVIDIA's wheels, each held at the CUDA release unless `bounds` or metadata forbid that."""
    if not order.cuda:
        return []
    major = numbers(order.cuda)[0]
    stated = list(_stated(session, order))
    demands = [demand for demand in stated if demand.installs]
    if order.jax:
        reason = f"jax {order.jax.jax} loads it"
        demands += [Demand(name, reason) for name in order.jax.nvidia_wheels]
    demands += asked_cudnn(order)
    installed = {demand.package for demand in (*demands, *stated)}
    if project := order.target.project:
        installed |= {name for name, pin in project.pins.items() if pin.installs}
    firm = [demand for demand in (*stated, *bounds) if not demand.yields]
    patch = _best_patch(session, order, firm, installed)
    for name, version in patch.pins.items() if patch else ():
        reason = f"CUDA {order.cuda} ships {_prose(name)} {version}"
        demands += _hold(session, order, Demand(name, reason), version, firm, name in installed)
    release = cuda_release(order.cuda)
    for component, chosen in (
        {"nccl": release.nccl, "nvshmem": release.nvshmem}.items() if release else ()
    ):
        name = wheel_name(component, major)
        if chosen and name in installed:
            reason = f"jaxbake takes {_prose(name)} {chosen} for CUDA {order.cuda}, which pins none"
            wish = Demand(name, reason, yields=True)
            demands += _hold(session, order, wish, chosen, [*firm, *order.packages], True)
    return demands


def states_libraries(package: str) -> bool:
    """Whether the metadata of this part of JAX or torch can name NVIDIA's wheels."""
    return package != "jaxlib" and not package.endswith("-pjrt")


def _stated(session: Session, order: Order) -> Iterator[Demand]:
    """What the metadata of JAX and torch says of NVIDIA's wheels."""

    def needs(offer: Offer, extras: Sequence[str]) -> list[Requirement]:
        return requirements_of(session.catalog, offer, order.target.python, extras)

    for name, pin in order.pins.items():
        offer = session.offers.of(order.target, name).get(Version(pin))
        if not offer or not states_libraries(name):
            continue
        if name == "jax":
            extras = [order.jax.extra] if order.jax and order.jax.extra else []
        else:
            extras = [
                e for e in extras_of(session.catalog, offer) if canonicalize_name(e) == "with-cuda"
            ]
        needed = needs(offer, extras)
        for toolkit in [each for each in needed if each.name == "cuda-toolkit"]:
            kits = session.offers.of(order.target, toolkit.name)
            if newest := max(toolkit.specifier.filter(kits), default=None):
                needed += needs(kits[newest], [*toolkit.extras])
        for each in needed:
            if canonicalize_name(each.name) in overridden(order.target):
                continue
            if canonicalize_name(each.name).startswith("nvidia-"):
                # torch installs its own. JAX's extras are too often missing or misspelt to ask for.
                reason, source = f"{name} {pin} requires {each}", f"metadata of {name} {pin}"
                yield Demand(
                    str(each),
                    reason,
                    name != "torch",
                    source=source,
                    yields=_overstates(order, name, each),
                )


def _overstates(order: Order, package: str, needed: Requirement) -> bool:
    """Old extras ask for a later cuDNN than jaxlib is built against. The rules know better."""
    return package == "jax" and bool(order.jax and order.jax.local) and "cudnn" in needed.name


def _best_patch(
    session: Session, order: Order, firm: Sequence[Demand], installed: set[str]
) -> CudaPatch | None:
    def misfit(patch: CudaPatch) -> tuple[int, int]:
        pins = {name: Version(pin) for name, pin in patch.pins.items() if name in installed}
        displaced = sum(
            bool(_against(firm, name, pin)) or pin not in session.offers.of(order.target, name)
            for name, pin in pins.items()
        )
        return displaced, -sum(order.old.get(name) == str(pin) for name, pin in pins.items())

    patches = cuda_patches(session, order.target, order.cuda or "")
    return min(patches, key=misfit, default=None)


def _hold(
    session: Session, order: Order, wish: Demand, version: str, firm: Sequence[Demand], used: bool
) -> list[Demand]:
    """Pin a wheel to `version`, or to the closest that `firm` allows."""
    name, reason, wanted = wish.package, wish.reason, Version(version)
    if used and (against := _against(firm, name, wanted)):
        allowed = [v for v in session.offers.of(order.target, name) if not _against(firm, name, v)]
        if not allowed:
            return []  # the demands in `firm` collide among themselves, and say so
        later = [other for other in allowed if other > wanted]
        wanted = min(later) if later else max(allowed)
        reason += f", but {against[0].reason}"
    elif used and order.target.project and wanted not in session.offers.of(order.target, name):
        # A project may bring a component that JAX does without, and whose wheel is yanked.
        offered = [v for v in session.offers.of(order.target, name) if not _against(firm, name, v)]
        wanted = min((other for other in offered if other > wanted), default=wanted)
        reason += ", which your sources do not offer"
    return [
        Demand(
            f"{name}=={wanted}",
            reason,
            False,
            source="metadata of cuda-toolkit",
            yields=wish.yields,
            holds=True,
        )
    ]


def _against(demands: Sequence[Demand], name: str, version: Version) -> list[Demand]:
    return [d for d in demands if d.package == name and not d.admits(version)]


def _prose(package: str) -> str:
    component = component_of(package)
    return prose_name(component[0]) if component else package
