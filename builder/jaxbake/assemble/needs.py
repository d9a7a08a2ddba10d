"""What only a runtime that builds Dockerfiles can do, refused before anything is downloaded."""

from jaxbake.assemble.inputs import Engine
from jaxbake.lock.model import Lock
from jaxbake.matrix import Cell
from jaxbake.render.cell_files import cell_files
from jaxbake.render.stages import is_shipped_system, system_steps
from jaxbake.runtime.errors import NoBuilder
from jaxbake.runtime.model import Runtime


def check_recipe(runtime: Runtime, cell: Cell, lock: Lock, engine: Engine) -> None:
    if runtime.builds_dockerfiles:
        return
    if engine == Engine.DOCKERFILE:
        raise NoBuilder(runtime.name, "--engine dockerfile", "--engine layers")
    steps = system_steps(cell_files(lock, cell.folder)["Dockerfile"], lock)
    if steps is None or not is_shipped_system(steps, lock):
        raise NoBuilder(runtime.name, "An edited templates/Dockerfile.j2", "the shipped template")
