"""What a simulation showed, as the checks of a report."""

from typing import Literal

from jaxbake.verify.report import Check
from jaxbake.verify.simulator.blame import Blame, error_of, fix_for_gpu
from jaxbake.verify.simulator.model import (
    CannotSimulate,
    ImageContents,
    Results,
    SimulatedMachine,
    TrialResult,
    broken,
)
from jaxbake.verify.simulator.workloads import Workload

_QUOTED = 400  # characters of an error

_Status = Literal["passed", "failed", "skipped"]


def not_simulated(machine: SimulatedMachine, reason: CannotSimulate | str) -> Check:
    detail = f"{machine.gpu.name} with driver {machine.driver} was not simulated: {reason}"
    return Check(name=f"simulated:{machine.gpu.name}", status="skipped", detail=detail, warnings=())


def libraries_check(machine: SimulatedMachine, image: ImageContents) -> Check:
    """A stand-in works on any GPU, so the library that it replaces is read instead."""
    files = [
        (image.provider(family.removesuffix("Lt")), name, code)
        for family, library in image.libraries.items()
        for name, code in library.code.items()
    ]
    if not files:
        return _check(machine, "libraries", "skipped", "no library here holds device code")
    if faults := [
        f"{name} of {provider} has no code for sm_{machine.sm}, only {' '.join(code.targets)}"
        for provider, name, code in files
        if not code.usable[machine.sm]
    ]:
        text = "\n".join([*faults, f"Fix: {fix_for_gpu(machine)}"])
        return _check(machine, "libraries", "failed", text)
    text = f"the {len(files)} files with kernels that have stand-ins hold code for it"
    if only_ptx := [
        name
        for _, name, code in files
        if all(target.startswith("compute") for target in code.usable[machine.sm])
    ]:
        text += f"; {', '.join(only_ptx)} only as PTX, which the driver must compile"
    return _check(machine, "libraries", "passed", text)


def workload_check(
    machine: SimulatedMachine,
    workload: Workload,
    results: Results,
    blame: Blame | None,
    has_nccl: bool,
) -> Check:
    result = results.get(workload.name)
    if workload.needs_nccl and not has_nccl:
        text = "the image has no NCCL, so JAX can use one GPU only"
    elif result is None:
        text = f"`{broken(results)[-1]}` did not pass" if broken(results) else "it was not reached"
    else:
        return _check(machine, workload.name, *_verdict(workload, result, blame), result)
    return _check(machine, workload.name, "skipped", text)


def _verdict(workload: Workload, result: TrialResult, blame: Blame | None) -> tuple[_Status, str]:
    if result.ending == "unavailable":
        return "skipped", result.text
    if result.ending == "done":
        if (line := workload.reached(result)) is None:
            return "skipped", f"{result.text}, but the simulator did not see its call"
        kind, _, call = line.partition(" ")
        return "passed", f"{result.text} ({call})" if kind == "call" else result.text
    error = " ".join(error_of(result).split())[:_QUOTED]
    if blame:
        return "failed", f"{blame.cause}.\n{error}\nFix: {blame.fix}"
    return "skipped", f"this may be a gap of the simulator, and is no verdict: {error}"


def _check(
    machine: SimulatedMachine,
    what: str,
    status: _Status,
    text: str,
    result: TrialResult | None = None,
) -> Check:
    return Check(
        name=f"simulated:{machine.gpu.name}:{what}",
        status=status,
        detail=f"on a simulated {machine.gpu.name} with driver {machine.driver}: {text}",
        seconds=result.seconds if result else 0,
        warnings=(),
        applies=not (result and result.ending == "unavailable"),
    )
