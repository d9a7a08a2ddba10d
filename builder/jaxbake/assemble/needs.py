"""What only a runtime that builds Dockerfiles can do, refused before anything is downloaded."""

from jaxbake.assemble.inputs import Engine
from jaxbake.errors import BadInput
from jaxbake.lock.model import Lock
from jaxbake.matrix import Cell
from jaxbake.render.cell_files import cell_files
from jaxbake.render.stages import is_shipped_system, system_steps
from jaxbake.runtime.model import Runtime


def check_recipe(runtime: Runtime, cell: Cell, lock: Lock, engine: Engine) -> None:
    if runtime.builds_dockerfiles:
        return
    if engine == Engine.DOCKERFILE:
        raise no_builder(runtime, "--engine dockerfile", "leave that flag out")
    steps = system_steps(cell_files(lock, cell.folder)["Dockerfile"], lock)
    if steps is None or not is_shipped_system(steps, lock):
        raise no_builder(runtime, "An edited templates/Dockerfile.j2", "undo the edits")


def no_builder(runtime: Runtime, what: str, instead: str) -> BadInput:
    return BadInput(
        f"{what} needs a Dockerfile builder, and the {runtime.name} runtime has none.",
        f"Use --runtime docker or --runtime podman, or {instead}.",
    )
