"""The constraints that hold NVIDIA's wheels at the cell's CUDA release."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.utils import canonicalize_name
from packaging.version import Version

from jaxbake.compat import CudaPatch, component_of, cuda_release, prose_name, wheel_name
from jaxbake.compat.versions import numbers
from jaxbake.matrix import AUTO, specifier
from jaxbake.resolve.candidates.by_date import is_late
from jaxbake.resolve.candidates.prefetch import names_nvidia_wheels
from jaxbake.resolve.candidates.releases import cuda_patches
from jaxbake.resolve.environment.request import Request
from jaxbake.resolve.wheels.constraint import Constraint, closest_to, overridden

# torch pins these exactly, but loads any later release of the major. Importing torch binds
# every NCCL symbol that it uses, so verification shows a missing one.
_TORCH_TAKES_LATER = ("nccl", "nvrtc")


def asked_cudnn(request: Request) -> list[Constraint]:
    if request.cudnn == AUTO or not request.cuda:
        return []
    text = f"{wheel_name('cudnn', numbers(request.cuda)[0])}{specifier(request.cudnn)}"
    return [Constraint(text, f"The entry asks for cuDNN {request.cudnn}", key="cudnn")]


def needed_by_cudnn(request: Request, versions: Mapping[str, str]) -> list[Constraint]:
    """NVRTC, which an old cuDNN loads undeclared (images/fetch/nvrtc.py). torch needs no help."""
    cudnn, nvrtc = versions.get(wheel_name("cudnn", 11)), wheel_name("nvrtc", 11)
    if not (request.jax and cudnn) or numbers(cudnn) >= (8, 8) or nvrtc in versions:
        return []
    return [Constraint(nvrtc, "Without NVRTC, cuDNN before 8.8 aborts at the first convolution")]


def overriding_torch(
    request: Request, bounds: Sequence[Constraint]
) -> tuple[Request, list[Constraint]]:
    """Set aside each pin of torch's that a rule for JAX excludes. The constraints record why."""
    target, notes = request.target, []
    major = request.jax.cuda_major if request.jax and request.torch and request.cuda else 0
    for name in (wheel_name(part, major) for part in _TORCH_TAKES_LATER if major):
        rules = [each for each in bounds if each.package == name and not each.soft]
        for pin in (c for c in _from_metadata(request) if c.package == name and not c.installs):
            pinned = max(filter(pin.admits, request.find(name)), default=None)
            if (
                pinned
                and name not in overridden(target)
                and (why := _excluding(rules, name, pinned))
            ):
                # An override also replaces what the entry and its project ask, so it repeats that.
                asked = [c for c in (*request.packages, *request.project) if c.package == name]
                kept = ",".join(str(c.requirement.specifier) for c in asked if c.installs)
                target = replace(target, overrides=(*target.overrides, name + kept.strip(",")))
                reason = f"{pin.reason.partition(';')[0]}. That is overridden: {why[0].reason}"
                later = f"{name}>={pinned},<{pinned.major + 1}"
                notes.append(Constraint(later, reason, False, source=pin.source, recorded=True))
    return replace(request, target=target), notes


def nvidia_constraints(request: Request, bounds: Sequence[Constraint]) -> list[Constraint]:
    """NVIDIA's wheels, each held at the CUDA release unless `bounds` or metadata forbid that."""
    if not (cuda := request.cuda):
        return []
    declared = list(_from_metadata(request))
    found = [each for each in declared if each.installs]
    if jax := request.jax:
        found += [Constraint(name, f"jax {jax.jax} loads it") for name in jax.nvidia_wheels]
    found += asked_cudnn(request)
    installed = {each.package for each in (*found, *declared)}
    if project := request.target.project:
        installed |= {name for name, pin in project.pins.items() if pin.installs}
    hard = [each for each in (*declared, *bounds) if not each.soft]
    patch = _best_patch(request, hard, installed)
    for name, version in patch.pins.items() if patch else ():
        component = component_of(name)
        reason = f"CUDA {cuda} ships {prose_name(component[0]) if component else name} {version}"
        hold = _held(name, version, reason)
        # ptxas is a program that no library loads, so `packages` may choose it.
        chosen_by = request.packages if component and component[0] == "nvcc" else ()
        found += (
            _within(request, hold, version, [*hard, *chosen_by]) if name in installed else [hold]
        )
    release = cuda_release(cuda)
    for part, chosen in (("nccl", release.nccl), ("nvshmem", release.nvshmem)) if release else ():
        if chosen and (name := wheel_name(part, numbers(cuda)[0])) in installed:
            reason = f"jaxbake takes {prose_name(part)} {chosen} for CUDA {cuda}, which pins none"
            if _is_late(request, name, chosen) and not (patch and _is_late_patch(request, patch)):
                continue  # those of the day have code for this release's GPUs too
            hold = _held(name, chosen, reason, soft=True)
            found += _within(request, hold, chosen, [*hard, *request.packages])
    return found


def _from_metadata(request: Request) -> Iterator[Constraint]:
    """What the metadata of JAX and torch requires of NVIDIA's wheels."""
    jax, ignored = request.jax, overridden(request.target)
    for name, pin in request.pins.items():
        dist = request.find(name).get(Version(pin))
        if not dist or not names_nvidia_wheels(name):
            continue
        if name == "jax":
            extras = [jax.extra] if jax and jax.extra else []
        else:
            provided = request.session.finder.extras(dist)
            extras = [extra for extra in provided if canonicalize_name(extra) == "with-cuda"]
        needed = request.requirements(dist, extras)
        for toolkit in [each for each in needed if each.name == "cuda-toolkit"]:
            kits = request.find(toolkit.name)
            if newest := max(toolkit.specifier.filter(kits), default=None):
                needed += request.requirements(kits[newest], toolkit.extras)
        for each in needed:
            package = canonicalize_name(each.name)
            if package.startswith("nvidia-") and package not in ignored:
                reason, source = f"{name} {pin} requires {each}", f"metadata of {name} {pin}"
                # Old extras ask for a later cuDNN than their jaxlib needs, so the rules decide.
                soft = name == "jax" and bool(jax and jax.local) and "cudnn" in each.name
                # torch installs its own. JAX's extras are too often missing or misspelt to ask for.
                yield Constraint(str(each), reason, name != "torch", source=source, soft=soft)


def _best_patch(request: Request, hard: list[Constraint], installed: set[str]) -> CudaPatch | None:
    """The patch with the fewest wheels that cannot be used, then by date and by the old lock."""

    def misfit(patch: CudaPatch) -> tuple[int, tuple[int, ...], int]:
        pins = [(name, Version(pin)) for name, pin in patch.pins.items() if name in installed]
        unusable = sum(bool(_excluding(hard, n, v)) or v not in request.find(n) for n, v in pins)
        late = numbers(patch.version) if _is_late_patch(request, patch) else ()
        return unusable, late, -sum(request.old.get(name) == str(pin) for name, pin in pins)

    patches = cuda_patches(request.session, request.target, request.cuda or "")
    return min(patches, key=misfit, default=None)


def _is_late_patch(request: Request, patch: CudaPatch) -> bool:
    cublas = wheel_name("cublas", numbers(patch.version)[0])  # which nearly every patch changes
    return cublas in patch.pins and _is_late(request, cublas, patch.pins[cublas])


def _is_late(request: Request, name: str, version: str) -> bool:
    return is_late(request.session.finder, request.target, name, version)


def _held(name: str, version: str, reason: str, soft: bool = False) -> Constraint:
    text = f"{name}=={Version(version)}"
    source = "metadata of cuda-toolkit"
    return Constraint(text, reason, False, source=source, soft=soft, holds=True, key="cuda")


def _within(
    request: Request, hold: Constraint, version: str, hard: list[Constraint]
) -> list[Constraint]:
    """`hold`, moved from `version` to the closest release that `hard` allows."""
    name, reason, wanted = hold.package, hold.reason, Version(version)
    against = _excluding(hard, name, wanted)
    if not (against or request.target.project):
        return [hold]
    allowed = [each for each in request.find(name) if not _excluding(hard, name, each)]
    if against:
        if not allowed:
            return []  # `hard` conflicts by itself, and that conflict is the one to report
        wanted, reason = closest_to(wanted, allowed), f"{reason}, but {against[0].reason}"
        if hold.soft:  # our own choice, so take that minor release with all its fixes
            wanted = max(each for each in allowed if each.release[:2] == wanted.release[:2])
    elif wanted not in allowed:
        # A project may bring a component that JAX does without, and whose wheel is yanked.
        wanted = min((other for other in allowed if other > wanted), default=wanted)
        reason += ", which your sources do not offer"
    return [replace(hold, text=f"{name}=={wanted}", reason=reason)]


def _excluding(constraints: Sequence[Constraint], name: str, version: Version) -> list[Constraint]:
    return [each for each in constraints if each.package == name and not each.admits(version)]
