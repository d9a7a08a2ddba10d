"""What is added to a base. The template and the `layers` engine both read it from here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from jaxbake.lock.model import Lock
from jaxbake.spec.environment import image_environment
from jaxbake.spec.labels import image_labels
from jaxbake.spec.paths import CONDA, PREFIX, SYSTEM_PATH

if TYPE_CHECKING:  # slow to import, and `lock --check` never needs it
    from jaxbake.spec.layers import LayerSpec

_INHERITED = ("User", "ExposedPorts", "Volumes", "WorkingDir", "StopSignal", "Healthcheck", "Shell")


@dataclass(frozen=True)
class ImageSpec:
    path: str  # goes before the base's PATH, unless it is empty
    environment: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    user: str | None = None  # None: the base's
    entrypoint: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    layers: "tuple[LayerSpec, ...]" = ()  # the Dockerfile has its `fetch` stage for these
    workdir: str | None = None  # None: the base's

    def config(self, base: Mapping[str, Any]) -> dict[str, Any]:
        """The base's configuration, changed as the Dockerfile's last stage changes it."""
        environment = dict(pair.partition("=")[::2] for pair in base.get("Env") or [])
        if self.path:
            environment["PATH"] = f"{self.path}:{environment.get('PATH', SYSTEM_PATH)}"
        config = {name: base.get(name) for name in _INHERITED} | {
            "Env": [
                f"{name}={value}" for name, value in {**environment, **self.environment}.items()
            ],
            "Labels": {**(base.get("Labels") or {}), **self.labels},
            "User": self.user or base.get("User"),
            "WorkingDir": self.workdir or base.get("WorkingDir"),
            "Entrypoint": list(self.entrypoint),
            "Cmd": list(self.command),
        }
        return {name: value for name, value in config.items() if value}


def stack_spec(lock: Lock) -> ImageSpec:
    """The builder adds the layers, since their grouping depends on the base."""
    path = f"{PREFIX}/bin:{CONDA}/bin" if lock.added_conda else f"{PREFIX}/bin"
    return ImageSpec(path, image_environment(lock), image_labels(lock), command=("python",))
