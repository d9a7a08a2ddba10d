"""What is simulated, what the image has, and what came of one trial."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from jaxbake.compat import Gpu, prose_name, wheel_name


class CannotSimulate(Exception):
    """A gap of the simulator, which is no verdict on the image. Its text is the reason."""


@dataclass(frozen=True)
class SimulatedMachine:
    gpu: Gpu  # a named type, or an architecture such as sm_90
    driver: str  # such as 525.60.13, or a branch such as 535

    @property
    def sm(self) -> int:
        return int(self.gpu.compute_capability.replace(".", ""))


class DeviceCode(BaseModel):
    """The kernels in one file of a library."""

    targets: list[str]  # such as sm_80 for machine code, or compute_90 for PTX
    usable: dict[int, list[str]]  # for each architecture that was asked about


class RealLibrary(BaseModel):
    """A library of the image that needs a stand-in. Its names reach a compiler on the host."""

    soname: Annotated[str, Field(pattern=r"^lib[A-Za-z]+\.so[0-9.]+$")]
    path: str
    version: str
    from_wheel: bool
    exports: list[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]]
    code: dict[str, DeviceCode] = {}  # by the file's name


class ImageContents(BaseModel):
    """What inside/survey.py finds."""

    packages: dict[str, str]  # JAX's and NVIDIA's, by normalized name
    cuda_major: int | None  # that of JAX's plugin
    libraries: dict[str, RealLibrary]  # by family, such as cublasLt
    variables: dict[str, str]

    def wheel(self, component: str) -> str:
        return wheel_name(component, self.cuda_major or 0)

    def provider(self, component: str) -> str:
        """How a message names what gives the image this component."""
        library = self.libraries.get(component)
        if library and not library.from_wheel:
            return f"{prose_name(component)} {library.version} ({library.path})"
        if version := self.packages.get(self.wheel(component)):
            return f"{self.wheel(component)} {version}"
        return f"the image's {prose_name(component)}"

    @property
    def jaxlib(self) -> str:
        return f"jaxlib {self.packages.get('jaxlib', '')}".strip()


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


Results = Mapping[str, TrialResult]  # of one machine, by workload


def broken(results: Results) -> list[str]:
    return [name for name, result in results.items() if result.ending in ("raised", "crashed")]
