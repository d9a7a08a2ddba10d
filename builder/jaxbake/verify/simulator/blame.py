"""From a workload that did not end well to the package or driver at fault.

Whatever this file cannot pin on the image or the machine may be a gap of the simulator.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from jaxbake.compat import COMPONENTS, jax_build, prose_name
from jaxbake.compat.versions import below, numbers
from jaxbake.verify.simulator.drivers import DriverRelease, driver_releases
from jaxbake.verify.simulator.model import ImageContents, SimulatedMachine, TrialResult
from jaxbake.verify.simulator.stand_ins import DRIVER
from jaxbake.verify.simulator.workloads import START

_RELOCK = "then run `jaxbake lock` and build again"
_PACKAGE_OF_MODULE = {"absl": "absl-py", "yaml": "pyyaml"}
# How XLA, ptxas and nvJitLink say that the assembler is older than what it is given.
_OLD_ASSEMBLER = re.compile(
    r"ptxas too old|not defined for option 'gpu-name'|Unsupported \.version"
    r"|does not support (CC|compute capability)|Unsupported \.target|requires PTX ISA \.version"
    r"|ERROR_UNRECOGNIZED_OPTION|[Uu]nrecognized option '?-arch|newer than toolkit"
)
_NO_ASSEMBLER = re.compile(
    r"libdevice not found|Can't find libdevice|Couldn't find a suitable version of ptxas"
    r"|No PTX compilation provider|Couldn't invoke ptxas"
)
# JAX's own test of the libraries' versions, in its two wordings.
_OUTDATED = re.compile(
    r"Outdated (\w+) installation found|Found (\w+) version \d+, but JAX was built"
)
_FATAL = re.compile(r"^(?:F\d{4} |[\d:. -]+: F |LLVM ERROR).*", re.MULTILINE)


@dataclass(frozen=True)
class Blame:
    cause: str
    fix: str


@dataclass(frozen=True)
class DriverLack:
    """Something that the driver refused, and the first release that has it."""

    what: str
    release: DriverRelease


def error_of(result: TrialResult) -> str:
    """Of a crash only the last words count: a warning before them need not be its cause."""
    if result.ending != "crashed":
        return result.text
    fatal = _FATAL.search(result.log)
    return f"{result.text}: {result.log[fatal.start() :]}" if fatal else result.text


def find_blame(
    result: TrialResult, machine: SimulatedMachine, image: ImageContents
) -> Blame | None:
    rules = (_module, _variable, _refusal, _missing_call, _assembler, _library)
    return next((blame for rule in rules for blame in rule(result, machine, image)), None)


def driver_lacks(*results: TrialResult) -> list[DriverLack]:
    """XLA gets over many of these, so each is only a suspect. Oldest first."""
    lacks = []
    for result in results:
        for number in result.recorded("attribute"):
            if release := _first(lambda it: int(number) < it.attributes):  # noqa: B023
                lacks.append(DriverLack(f"device attribute {number}", release))
        for soname, call in map(str.split, result.recorded("missing")):
            if soname == DRIVER and (release := _first(lambda it: call in it.calls)):  # noqa: B023
                lacks.append(DriverLack(call, release))
    return sorted(lacks, key=lambda lack: lack.release.code)


def driver_blame(machine: SimulatedMachine, lacking: str, release: DriverRelease) -> Blame:
    return Blame(
        f"driver {machine.driver} lacks {lacking}",
        f"use driver {release.first_driver} or later, or give the cell `driver: "
        f'"{machine.driver}"` so that `jaxbake plan` finds versions for it',
    )


def _first(has: Callable[[DriverRelease], bool]) -> DriverRelease | None:
    return next(filter(has, driver_releases()), None)


def _module(result: TrialResult, _: SimulatedMachine, __: ImageContents) -> Iterator[Blame]:
    module = (result.module or "").partition(".")[0]
    # One of JAX's own that is not there has moved, which the workload should have known.
    if module and not module.startswith("jax"):
        package = _PACKAGE_OF_MODULE.get(module, module)
        yield Blame(
            f"JAX imports `{module}`, and the image has no {package}",
            f"add {package} to the cell's `packages`, {_RELOCK}",
        )


def _variable(result: TrialResult, _: SimulatedMachine, image: ImageContents) -> Iterator[Blame]:
    shows_the_gpu = {
        "JAX_PLATFORMS": r"((cuda|gpu)(,.*)?)?",
        "JAX_PLATFORM_NAME": r"(cuda|gpu)?",
        "CUDA_VISIBLE_DEVICES": r"[^-].*",
    }
    for name, pattern in shows_the_gpu.items() if result.workload == START else ():
        if name in image.variables and not re.fullmatch(pattern, image.variables[name]):
            yield Blame(
                f"the image sets {name}={image.variables[name]}, which keeps JAX off the GPU",
                "take that variable out of the image",
            )


def _refusal(
    result: TrialResult, machine: SimulatedMachine, image: ImageContents
) -> Iterator[Blame]:
    """What no driver of that age, or no GPU of that kind, would run."""
    for cuda in result.recorded("runtime"):
        if release := _first(lambda it: numbers(it.cuda) >= numbers(cuda)):  # noqa: B023
            lacking = f"CUDA {numbers(cuda)[0]}, which {image.provider('cudart')} needs"
            yield driver_blame(machine, lacking, release)
    for ptx in result.recorded("ptx"):
        if release := _first(lambda it: it.ptx >= numbers(ptx)):  # noqa: B023
            blame = driver_blame(machine, f"PTX {ptx}, which it was given to compile", release)
            yield Blame(blame.cause, f"{blame.fix}; or {fix_for_gpu(machine)}")
    for architecture in result.recorded("architecture"):
        if architecture != "sm_0":  # that is code which the simulator could not read
            yield Blame(
                f"{image.jaxlib} with {image.provider('nvcc')} "
                f"gave the GPU code for {architecture}",
                fix_for_gpu(machine),
            )


def _missing_call(
    result: TrialResult, _: SimulatedMachine, image: ImageContents
) -> Iterator[Blame]:
    """A stand-in for one of the image's libraries lacks only what that library lacks."""
    families = {real.soname: family for family, real in image.libraries.items()}
    for soname, call in map(str.split, result.recorded("missing")):
        # The error must name it: XLA also looks for calls that it can do without.
        if soname in families and re.search(rf"\b{call.removesuffix('_v2')}\b", error_of(result)):
            component = families[soname].removesuffix("Lt")
            yield Blame(
                f"{image.jaxlib} calls {call}, which {image.provider(component)} lacks",
                f"use {_newer(component, image)}: run `jaxbake lock --upgrade` and build again",
            )


def _assembler(
    result: TrialResult, machine: SimulatedMachine, image: ImageContents
) -> Iterator[Blame]:
    error = error_of(result)
    if _OLD_ASSEMBLER.search(error):
        tool = "nvjitlink" if "nvjitlink" in error.lower() else "nvcc"
        yield Blame(
            f"{prose_name(tool)} of {image.provider(tool)} cannot compile what {image.jaxlib} "
            f"writes for sm_{machine.sm}",
            fix_for_gpu(machine),
        )
    if _NO_ASSEMBLER.search(error):
        yield Blame(
            "XLA finds no ptxas or libdevice that it can use",
            f"install {image.wheel('nvcc')}, or build the image again",
        )


def _library(result: TrialResult, _: SimulatedMachine, image: ImageContents) -> Iterator[Blame]:
    # JAX logs a plugin's refusal to start, and then raises another error.
    if result.workload == START and (found := _OUTDATED.search(result.text + result.log)):
        name = (found[1] or found[2]).lower()
        if (component := "cudart" if name == "cuda" else name) in COMPONENTS:
            yield Blame(
                f"JAX {image.packages.get('jax')} refuses {image.provider(component)} as too old",
                "run `jaxbake lock --upgrade` and build again",
            )
    if found := re.search(r"libcusparse\S*: undefined symbol: (__nvJitLink\w+)", result.log):
        yield Blame(
            f"{image.provider('cusparse')} needs {found[1]}, "
            f"which {image.provider('nvjitlink')} lacks",
            f"use {_newer('nvjitlink', image)}: run `jaxbake lock --upgrade` and build again",
        )
    for component in ("cudart", "cublas", "cudnn"):
        if component not in image.libraries:
            yield Blame(
                f"the image has no {prose_name(component)} for CUDA {image.cuda_major}",
                f"install {image.wheel(component)}, or build the image again",
            )


def fix_for_gpu(machine: SimulatedMachine) -> str:
    return (
        f"name {machine.gpu.name} under `gpus:` or with --gpu, "
        "and `jaxbake plan` finds versions for it"
    )


def _newer(component: str, image: ImageContents) -> str:
    """The wheel to use, with the version that the facts ask for, where they know one."""
    if component == "nccl":
        build = jax_build(image.packages.get("jax", ""), f"{image.cuda_major}.0")
        if build and build.nccl and below(image.libraries["nccl"].version, build.nccl):
            return f"{image.wheel(component)} {build.nccl} or later"
    return f"a newer {image.wheel(component)}"
