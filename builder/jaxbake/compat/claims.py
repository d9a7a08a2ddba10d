"""What a rule yields: a demand on one version, or a problem that no one version states."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from jaxbake.compat.components import COMPONENTS, wheel_name
from jaxbake.compat.model import Severity

Pins = Mapping[str, str | None]


@dataclass(frozen=True, kw_only=True)
class Demand:
    """`judge` reports it when it is missed; `limits` hands it to the resolver beforehand."""

    subject: str  # a component, a package, "python" or "cuda"
    specifier: str
    cause: str
    symptom: str
    culprits: tuple[str, ...]  # besides the subject
    source: str
    major: int | None = None  # the CUDA major, for a component
    severity: Severity = "error"
    pin: str | None = None  # a good version, where the facts list none
    corrupts: bool = False
    aside: bool = False
    rule: str = ""  # filled in from the rule book

    @property
    def package(self) -> str:
        if self.major and self.subject in COMPONENTS:
            return wheel_name(self.subject, self.major)
        return self.subject


@dataclass(frozen=True, kw_only=True)
class Problem:
    cause: str
    symptom: str
    culprits: tuple[str, ...]
    source: str
    advice: str  # the fix in words, for when no pins are found
    severity: Severity = "error"
    pins: Pins = field(default_factory=dict)  # a fix that keeps JAX's and torch's releases
    missed: tuple[Demand, ...] = ()
    corrupts: bool = False
    aside: bool = False
    rule: str = ""


def error_if(condition: object) -> Severity:
    return "error" if condition else "warning"
