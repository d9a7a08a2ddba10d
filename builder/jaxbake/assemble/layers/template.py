"""Whether a Dockerfile, past its `system` stage, says what this engine does."""

import re

from jaxbake.lock.model import Lock
from jaxbake.spec.settings import image_environment, image_labels

_SYSTEM = ["ARG BASE", "FROM ${BASE} AS system"]


def system_steps(dockerfile: bytes, lock: Lock) -> list[str] | None:
    """What the Dockerfile adds to the base in `system`. None if it differs after that stage."""
    instructions, expected = _instructions(dockerfile.decode()), _past_system(lock)
    # An argument does nothing until an instruction uses it.
    start = instructions.index(expected[0]) if expected[0] in instructions else len(instructions)
    if [line for line in instructions[start:] if not line.startswith("ARG ")] != expected:
        return None
    system = [re.sub(r"^ARG BASE=.*", "ARG BASE", line) for line in instructions[:start]]
    return [] if system == _SYSTEM else system


def _past_system(lock: Lock) -> list[str]:
    return [
        "FROM system AS fetch",
        "USER root",
        "COPY fetch /build/fetch",
        "COPY verify /opt/jaxbake/verify",
        f"COPY {lock.id} /build/cell",
        "RUN sh /build/fetch/install.sh",
        "FROM system",
        'ENV PATH="/opt/python/bin:${PATH}"' + _pairs(image_environment(lock)),
        'LABEL org.opencontainers.image.base.name="${BASE}"' + _pairs(image_labels(lock)),
        "ENTRYPOINT []",
        'CMD ["python"]',
        "COPY --from=fetch /build/root /",
    ]


def _pairs(values: dict[str, str]) -> str:
    return "".join(f' {name}="{value}"' for name, value in values.items())


def _instructions(dockerfile: str) -> list[str]:
    lines = [line.strip() for line in dockerfile.splitlines()]
    text = "\n".join(line for line in lines if line and not line.startswith("#"))
    return re.sub(r" *\\\n", " ", text).splitlines()
