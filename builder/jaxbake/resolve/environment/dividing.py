"""Dividing a candidate and `packages` between the main environment and a separate torch's."""

from dataclasses import replace

from jaxbake.compat.components import TORCH_FAMILY
from jaxbake.compat.versions import minor_of
from jaxbake.lock.model import Lock
from jaxbake.matrix import Cell
from jaxbake.pins.requirements import applies
from jaxbake.resolve.candidates.pairing import Candidate, external_jax, external_torch
from jaxbake.resolve.environment.request import Request
from jaxbake.resolve.wheels.constraint import Constraint


def requests_for(
    bare: Request, cell: Cell, candidate: Candidate, old: Lock | None
) -> list[Request]:
    """The main environment, and that of a separate torch. `bare` has the target and `packages`."""
    target, jax, torch = bare.target, candidate.jax, candidate.torch
    packages = tuple(
        replace(each, text=each.text.partition(";")[0].strip())
        for each in bare.packages
        if applies(each.requirement, target.python, target.platform)
    )
    cuda = cell.cuda if cell.libraries == "wheels" else None
    main = replace(bare, jax=jax, cuda=cuda, cudnn=cell.cudnn, old=old.main.versions if old else {})
    if not torch or cell.torch_mode != "separate":
        target = replace(target, builds=candidate.builds)
        return [replace(main, target=target, torch=torch, packages=packages)]
    for_torch = [each for each in packages if each.installs and _needs_torch(bare, each)]
    separate = replace(
        bare,
        target=replace(target, builds=external_torch(torch)),
        torch=torch,
        cuda=minor_of(torch.cuda or ""),
        packages=(*for_torch, *(each for each in packages if not each.installs)),
        old=old.torch.versions if old and old.torch else {},
    )
    rest = tuple(each for each in packages if each not in for_torch)
    target = replace(target, builds=external_jax(jax))
    return [replace(main, target=target, packages=rest), separate]


def _needs_torch(request: Request, constraint: Constraint) -> bool:
    return constraint.package in TORCH_FAMILY or "torch" in (request.resolve([constraint]) or {})
