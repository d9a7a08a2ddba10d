"""What the rules say of a lock. It needs no network."""

from dataclasses import replace

from jaxbake.compat import Finding, Stack, envelope, judge
from jaxbake.compat.versions import numbers
from jaxbake.lock.model import Envelope, Environment, Lock
from jaxbake.lock.recipes import stack_of
from jaxbake.matrix import Cell


def machines(cell: Cell, cudnn: str | None, python: str) -> tuple[Stack, Stack]:
    """Without packages: the stack of the main environment, and that of a separate torch."""
    main = replace(stack_of(cell, cudnn, ()), python=python)
    return main, Stack(python=python, gpus=cell.gpus, driver=cell.driver)


def judge_lock(cell: Cell, lock: Lock) -> tuple[Finding, ...]:
    stacks = _stacks(cell, lock.cudnn, lock.python.version, lock.environments)
    return tuple(dict.fromkeys(finding for stack in stacks for finding in judge(stack)))


def envelope_of(
    cell: Cell, cudnn: str, python: str, environments: tuple[Environment, ...]
) -> Envelope:
    """Where every environment of the image runs."""
    found = [envelope(stack) for stack in _stacks(cell, cudnn, python, environments)]
    return Envelope(
        compute_capabilities=tuple(
            capability
            for capability in found[0].compute_capabilities
            if all(capability in other.compute_capabilities for other in found)
        ),
        driver=max((each.driver for each in found), key=numbers),
    )


def _stacks(
    cell: Cell, cudnn: str, python: str, environments: tuple[Environment, ...]
) -> list[Stack]:
    return [
        replace(machine, packages=environment.versions, complete=True)
        for machine, environment in zip(machines(cell, cudnn, python), environments, strict=False)
    ]
