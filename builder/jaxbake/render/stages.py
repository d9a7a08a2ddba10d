"""Whether a Dockerfile, past its `system` stage, says what the `layers` engine does."""

import hashlib
import re

from jaxbake.lock.model import Lock
from jaxbake.places import shipped_dir
from jaxbake.render.cell_files import TEMPLATE, render_dockerfile
from jaxbake.spec.image import ImageSpec, stack_spec

# Of the shipped template past `system`, rendered with _SAMPLE. In a clone that file is the user's,
# so only a checksum shows an edit. Change it once the engine has been taught the same change.
_KNOWN_STAGES = "3a7acb2ef4aa7b44"
_SAMPLE = ImageSpec("path", {"name": "value"}, {"label": "value"}, command=("command",))
_NO_GPU = "ENV NVIDIA_VISIBLE_DEVICES=void"  # the last stage undoes it
_PLAIN_SYSTEM = re.compile(rf"ARG BASE(=.*)?\nFROM \S+BASE}} AS system(\n{_NO_GPU})?")
_APT_STEP = (
    "RUN apt-get install --yes --no-download --no-install-recommends {0} 2>/dev/null "
    "&& apt-get clean || {{ apt-get update; DEBIAN_FRONTEND=noninteractive apt-get install --yes "
    "--no-install-recommends {0} && apt-get clean && rm -rf /var/lib/apt/lists/*; }}"
)
_SYSTEM_WITH_GPU = re.compile(rf"(?m)^FROM .* AS system\r?\n(?!(#.*\n)*{_NO_GPU})".encode())


def system_steps(dockerfile: bytes, lock: Lock) -> list[str] | None:
    """What the Dockerfile adds to the base in `system`. None if it differs after that stage."""
    if later_stages_checksum(lock) != _KNOWN_STAGES:
        return None
    system, later = _stages(dockerfile.decode())
    if later != _shipped_stages(lock, stack_spec(lock)):
        return None
    if _PLAIN_SYSTEM.fullmatch("\n".join(system)):
        return []
    return [re.sub(r"^ARG BASE=.*", "ARG BASE", line) for line in system]


def is_shipped_system(steps: list[str], lock: Lock) -> bool:
    """Whether these `system_steps` do nothing but install the lock's `apt`."""
    installing = ["USER root", _APT_STEP.format(" ".join(lock.apt))]
    is_plain = _PLAIN_SYSTEM.fullmatch("\n".join(steps[:-2]))
    return not steps or bool(is_plain and steps[-2:] == installing)


def without_gpu(dockerfile: bytes) -> bytes:
    """A project's own template may not keep the GPU from its RUN steps, as the shipped one does."""
    if b'NVIDIA_VISIBLE_DEVICES="all"' not in dockerfile:  # nothing would undo it
        return dockerfile
    return _SYSTEM_WITH_GPU.sub(rf"\g<0>{_NO_GPU}\n".encode(), dockerfile)


def later_stages_checksum(lock: Lock) -> str:
    text = "\n".join(_shipped_stages(lock, _SAMPLE)).replace(lock.id, "id")
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _shipped_stages(lock: Lock, spec: ImageSpec) -> list[str]:
    return _stages(render_dockerfile(lock, spec, shipped_dir() / TEMPLATE))[1]


def _stages(dockerfile: str) -> tuple[list[str], list[str]]:
    """The instructions up to the first stage that is built on `system`, and those from it on."""
    lines = [line.strip() for line in dockerfile.splitlines()]
    text = "\n".join(line for line in lines if line and not line.startswith("#"))
    system, start, later = re.sub(r"(?<! ) *\\\n", " ", text).partition("\nFROM system")
    # An argument does nothing until an instruction uses it.
    return system.splitlines(), re.findall(r"(?m)^(?!ARG ).+", start + later)
