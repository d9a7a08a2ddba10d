"""The lock: all that goes into one image, by file name and hash, with no addresses."""

import operator
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from jaxbake.compat.model import Envelope
from jaxbake.lists import Many
from jaxbake.platforms import AMD64, PLATFORMS, Platform

LOCK_VERSION = 1
ANY_VERSION = "any"  # in a move, for a requirement without a range
_DOTTED = r"^[0-9]+(\.[0-9]+)*$"

# Lock text reaches Dockerfiles, pip and file names, so each field admits only what it needs.
Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.+!-]*$")]
Dotted = Annotated[str, Field(pattern=_DOTTED)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
AptPackage = Annotated[str, Field(pattern=r"^[a-z0-9][A-Za-z0-9+.:=~-]*$")]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class LockedFile(_Frozen):
    name: Word
    version: Word
    file: Word
    sha256: Sha256
    size: int


class Wheel(LockedFile):
    # "index" (the user's own sources), "jax-releases", "torch-<variant>" such as "torch-cu118",
    # or "project" (the address that the project's file gives).
    source: Word = "index"


class CondaPackage(LockedFile):
    build: Word
    subdir: Word


class SourceBuild(_Frozen):
    """A package whose wheel is built for the image, from an archive or from a git commit."""

    name: Word
    version: Word
    archive: Wheel | None = None
    commit: Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")] | None = None
    subdirectory: Annotated[str, Field(pattern=r"^(\w[\w.+-]*(/\w[\w.+-]*)*)?$")] = ""
    tools: Many[Wheel] = ()  # its build requirements, which do not ship
    compiles: bool = False  # it holds C, C++, CUDA or Cython

    @property
    def files(self) -> tuple[Wheel, ...]:
        return (self.archive, *self.tools) if self.archive else self.tools


class MovedPin(_Frozen):
    """A pin or a range of the project that the image does not have."""

    name: Word
    pinned: Annotated[str, Field(pattern=r"^[\w<>=!~][\w.+!<>=~,*-]*$")]  # a version or a range
    locked: Word | None  # None where the package is left out
    reason: str


class Environment(_Frozen):
    """One set of wheels that are installed together."""

    wheels: Many[Wheel]
    held: dict[str, str] = {}  # package -> why it is not simply the newest
    from_source: Many[SourceBuild] = Field(default=(), exclude_if=operator.not_)
    # What other packages require of these is set aside: by the project, or as `held` says.
    overridden: Many[Word] = Field(default=(), exclude_if=operator.not_)

    @property
    def versions(self) -> dict[str, str]:
        packages: list[Wheel | SourceBuild] = [*self.wheels, *self.from_source]
        return {package.name: package.version for package in packages}

    @property
    def files(self) -> tuple[Wheel, ...]:
        """Every file that is downloaded for the environment."""
        return (*self.wheels, *(file for build in self.from_source for file in build.files))


class Python(_Frozen):
    version: Dotted
    packages: Many[CondaPackage]


class CondaEnvironment(_Frozen):
    """What `conda` and a project's conda file add, in a prefix of their own."""

    packages: Many[CondaPackage] = ()  # less Python and what the wheels provide
    named: Many[Word] = ()  # those that were asked for
    loads_cuda: bool = False  # they get links to the libraries of NVIDIA's wheels
    # A project's spec -> why the image has another version of it, or none.
    loosened: dict[str, str] = Field(default={}, exclude_if=operator.not_)
    left_out: dict[str, str] = Field(default={}, exclude_if=operator.not_)
    # Those from after `as_of`, and those for which the channel gives no time.
    later: Many[Word] = Field(default=(), exclude_if=operator.not_)
    undated: Many[Word] = Field(default=(), exclude_if=operator.not_)

    @property
    def versions(self) -> dict[str, str]:
        return {package.name: package.version for package in self.packages}


class Devel(_Frozen):
    packages: Many[CondaPackage] = ()  # none where the base has the compilers
    # What extensions are compiled for, as in TORCH_CUDA_ARCH_LIST.
    architectures: tuple[Annotated[str, Field(pattern=r"^[0-9]+\.[0-9]+(\+PTX)?$")], ...]


class Base(_Frozen):
    reference: Annotated[str, Field(pattern=r"^[A-Za-z0-9\[][A-Za-z0-9_.:/@\[\]-]*$")]
    digest: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")] | None = None


def _with_dotted_versions(envelope: Envelope) -> Envelope:
    for text in (*envelope.compute_capabilities, envelope.driver):
        if not re.fullmatch(_DOTTED, text):
            raise ValueError(f"{text!r} is not a version")
    return envelope


def _known_platform(name: str) -> str:
    if name not in PLATFORMS:
        raise ValueError(f"{name!r} is not one of {', '.join(PLATFORMS)}")
    return name


PlatformName = Annotated[str, AfterValidator(_known_platform)]


class NamedGpu(_Frozen):
    name: str
    compute_capability: Dotted


class Lock(_Frozen):
    version: Literal[1] = 1
    id: Word
    inputs: Sha256  # of the cell: another value makes the lock stale
    # Left out at its default, so that locks from before the field keep their checksums.
    architecture: PlatformName = Field(default=AMD64.name, exclude_if=lambda it: it == AMD64.name)
    cuda: Dotted  # major.minor
    cudnn: Dotted
    flavor: Literal["runtime", "devel"] = "runtime"
    libraries: Literal["wheels", "system"] = "wheels"
    torch_mode: Literal["shared", "separate", "cpu"] | None = None  # None without torch
    name: Word | None = None
    gpus: Many[NamedGpu] = ()
    envelope: Annotated[Envelope, AfterValidator(_with_dotted_versions)]
    base: Base
    apt: Many[AptPackage] = ()
    python: Python
    devel: Devel | None = Field(default=None, exclude_if=operator.not_)
    # For Triton, where `devel` brings none.
    c_compiler: Many[CondaPackage] = Field(default=(), exclude_if=operator.not_)
    conda: CondaEnvironment | None = Field(default=None, exclude_if=operator.not_)
    main: Environment
    torch: Environment | None = None  # only with `torch_mode: separate`
    moves: Many[MovedPin] = Field(default=(), exclude_if=operator.not_)

    @property
    def platform(self) -> Platform:
        return PLATFORMS[self.architecture]

    @property
    def environments(self) -> tuple[Environment, ...]:
        return (self.main, self.torch) if self.torch else (self.main,)

    @property
    def toolchain(self) -> tuple[CondaPackage, ...]:
        return self.devel.packages if self.devel else ()

    @property
    def added_conda(self) -> tuple[CondaPackage, ...]:
        return self.conda.packages if self.conda else ()

    @property
    def conda_packages(self) -> tuple[CondaPackage, ...]:
        """The packages of every conda prefix, each file once."""
        compilers = (*self.toolchain, *self.c_compiler)
        return tuple(dict.fromkeys((*self.python.packages, *compilers, *self.added_conda)))

    @property
    def download_size(self) -> int:
        wheels = [wheel for environment in self.environments for wheel in environment.files]
        return sum({file.sha256: file.size for file in (*self.conda_packages, *wheels)}.values())
