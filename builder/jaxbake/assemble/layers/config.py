"""The image's configuration: what the Dockerfile's last stage would set, and no clock's time."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from jaxbake.assemble.base.system_stage import System
from jaxbake.assemble.python_tar import PREFIX
from jaxbake.lock.model import Lock
from jaxbake.oci.entries import EPOCH
from jaxbake.oci.manifest import canonical_json
from jaxbake.spec.settings import image_environment, image_labels

_CREATED = datetime.fromtimestamp(EPOCH, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
_INHERITED = ("User", "ExposedPorts", "Volumes", "WorkingDir", "StopSignal", "Healthcheck", "Shell")
_DOCKERS_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def runtime_config(system: System, lock: Lock, labels: Mapping[str, str]) -> dict[str, Any]:
    environment = dict(pair.partition("=")[::2] for pair in system.config.get("Env") or [])
    environment["PATH"] = f"{PREFIX}/bin:{environment.get('PATH', _DOCKERS_PATH)}"
    environment |= image_environment(lock)
    return {
        **{field: system.config[field] for field in _INHERITED if system.config.get(field)},
        "Env": [f"{name}={value}" for name, value in environment.items()],
        "Labels": {**(system.config.get("Labels") or {}), **image_labels(lock), **labels},
        "Cmd": ["python"],
    }


def image_config(
    system: System, layers: Sequence[tuple[str, str]], runtime: Mapping[str, Any]
) -> bytes:
    """`layers` are the titles and diff ids of those above `system`."""
    named = [*(("the system stage", diff_id) for diff_id in system.diff_ids), *layers]
    return canonical_json(
        {
            "architecture": "amd64",
            "os": "linux",
            "created": _CREATED,
            "config": runtime,
            "rootfs": {"type": "layers", "diff_ids": [diff_id for _, diff_id in named]},
            "history": [
                {"created": _CREATED, "created_by": f"jaxbake: {title}"} for title, _ in named
            ],
        }
    )
