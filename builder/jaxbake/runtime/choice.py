"""Which runtime a command uses. Each is imported only when it is tried."""

import os
import threading
from collections.abc import Callable

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.platforms import PLATFORMS, Platform, find_platform
from jaxbake.progress import Progress
from jaxbake.runtime.model import Runtime
from jaxbake.runtime.names import RuntimeName

VARIABLE = "JAXBAKE_RUNTIME"

_choosing = threading.Lock()
_emulating: dict[tuple[Runtime, Platform], Runtime] = {}  # trying an emulator takes seconds


def open_runtime(progress: Progress | None = None, name: str | None = None) -> Runtime:
    """Without a name, the one in JAXBAKE_RUNTIME, else the first that works here."""
    progress = progress or Progress()
    name = chosen_runtime(name) or RuntimeName.AUTO
    if name in _OPENERS:
        return _OPENERS[name](progress)
    troubles: dict[str, OutsideTrouble] = {}
    for name, opener in _OPENERS.items():
        try:
            runtime = opener(progress)
        except OutsideTrouble as trouble:
            troubles[name] = trouble
            continue
        if troubles:
            progress.note(f"Using the {name} runtime. {troubles[RuntimeName.DOCKER].cause}")
        return runtime
    raise OutsideTrouble(
        "No runtime works here." + "".join(f"\n{n}: {it.cause}" for n, it in troubles.items()),
        "\n".join(f"{name}: {it.way_out}" for name, it in troubles.items() if it.way_out),
    )


def runtime_for(runtime: Runtime, platform: str, progress: Progress | None = None) -> Runtime:
    """One with the same store that runs images of this platform, such as `linux/arm64`.

    Raises OutsideTrouble where that takes an emulator, and there is none.
    """
    if not is_emulated(runtime, platform):
        return runtime
    from jaxbake.runtime.emulation.runtime import EmulatingRuntime

    if isinstance(runtime, EmulatingRuntime):
        return runtime
    if (target := find_platform(platform)) is None:
        raise BadInput(f"The image is for {platform}.", f"Name one for {' or '.join(PLATFORMS)}.")
    with _choosing:
        if (key := (runtime, target)) not in _emulating:
            _emulating[key] = EmulatingRuntime(runtime, target, progress or Progress())
        return _emulating[key]


def is_emulated(runtime: Runtime, platform: str) -> bool:
    return platform != runtime.platform.oci


def chosen_runtime(name: str | None) -> str | None:
    """The one that the flag or else JAXBAKE_RUNTIME names; None if the choice is jaxbake's."""
    name = name or os.environ.get(VARIABLE, "").strip().lower() or RuntimeName.AUTO
    if name not in (*_OPENERS, RuntimeName.AUTO):
        raise BadInput(f"{VARIABLE}={name} is no runtime.", f"Choose {', '.join(RuntimeName)}.")
    return None if name == RuntimeName.AUTO else name


def _docker(progress: Progress) -> Runtime:
    from jaxbake.runtime.docker.containers import DockerRuntime
    from jaxbake.runtime.docker.daemon import connect

    return DockerRuntime(connect(), progress).swept()


def _podman(progress: Progress) -> Runtime:
    from jaxbake.runtime.docker.containers import DockerRuntime
    from jaxbake.runtime.docker.podman import start_podman

    return DockerRuntime(start_podman(), progress, RuntimeName.PODMAN).swept()


def _rootless(progress: Progress) -> Runtime:
    from jaxbake.runtime.local.rootless.bubblewrap import Bubblewrap
    from jaxbake.runtime.local.runtime import LocalRuntime

    return LocalRuntime(Bubblewrap(progress), progress)


def _apptainer(progress: Progress) -> Runtime:
    from jaxbake.runtime.local.apptainer import Apptainer
    from jaxbake.runtime.local.runtime import LocalRuntime

    return LocalRuntime(Apptainer(progress), progress)


# In the order in which `auto` tries them. `rootless` is the fastest, and depends on no set-up.
_OPENERS: dict[str, Callable[[Progress], Runtime]] = {
    RuntimeName.DOCKER: _docker,
    RuntimeName.ROOTLESS: _rootless,
    RuntimeName.PODMAN: _podman,
    RuntimeName.APPTAINER: _apptainer,
}
