"""What is simulated, what the image has, and what came of one trial."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from jaxbake.compat import Gpu


class CannotSimulate(Exception):
    """A gap of the simulator, which is no verdict on the image. Its text is the reason."""


@dataclass(frozen=True)
class SimulatedMachine:
    gpu: Gpu  # a named type, or an architecture such as sm_90
    driver: str  # such as 525.60.13, or a branch such as 535

    @property
    def sm(self) -> int:
        return int(self.gpu.compute_capability.replace(".", ""))


class RealLibrary(BaseModel):
    """A library of the image that needs a stand-in."""

    soname: str
    path: str
    version: str
    from_wheel: bool
    exports: list[str]


class ImageContents(BaseModel):
    """What inside/survey.py finds."""

    packages: dict[str, str]  # JAX's and NVIDIA's, by normalized name
    cuda_major: int | None  # that of JAX's plugin
    libraries: dict[str, RealLibrary]  # by family, such as cublasLt
    variables: dict[str, str]


class TrialResult(BaseModel):
    """One workload on one machine, as inside/trial.py saw it."""

    machine: int  # its position in the request
    workload: str
    ending: Literal["done", "unavailable", "raised", "crashed"]
    text: str  # what was done, why it could not be, the error, or how the process ended
    module: str | None = None  # the Python module whose absence was the error
    log: str = ""  # the end of its standard error
    journal: list[str] = []  # what the stand-ins recorded, each line once
    seconds: float = 0

    def recorded(self, kind: str) -> list[str]:
        lines = (line.partition(" ") for line in self.journal)
        return [rest for first, _, rest in lines if first == kind]
