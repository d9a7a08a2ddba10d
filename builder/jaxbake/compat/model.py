"""What the rules take and give."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Gpu:
    name: str  # canonical: "A100", or "sm_70" where only the architecture is named
    compute_capability: str  # "8.0"


@dataclass(frozen=True)
class Stack:
    """An environment as far as it is known. A rule whose inputs are unknown stays silent."""

    packages: Mapping[str, str] = field(default_factory=dict)  # normalized name -> version
    complete: bool = False  # only then does a missing package mean anything
    python: str | None = None
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    # What a cell asks for, or what the system provides where `libraries` is "system".
    cuda: str | None = None
    cudnn: str | None = None
    libraries: Literal["wheels", "system"] = "wheels"


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    culprits: tuple[str, ...]
    fix: str
    source: str
