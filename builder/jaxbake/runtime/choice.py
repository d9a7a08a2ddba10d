"""Which runtime a command uses."""

from jaxbake.progress import Progress
from jaxbake.runtime.docker.containers import DockerRuntime
from jaxbake.runtime.docker.daemon import connect
from jaxbake.runtime.model import Runtime


def open_runtime(progress: Progress | None = None) -> Runtime:
    runtime = DockerRuntime(connect(), progress or Progress())
    runtime.store.temporary.sweep()
    return runtime
