"""The lock: all that goes into one image, by file name and hash, with no addresses."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

LOCK_VERSION = 1

# Lock text reaches Dockerfiles, pip and file names, so each field admits only what it needs.
Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.+!-]*$")]
Dotted = Annotated[str, Field(pattern=r"^[0-9]+(\.[0-9]+)*$")]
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
    # `file` is a wheel, but for jax before 0.4.16, which is published only as a .tar.gz.
    # "index" (the user's own sources), "jax-releases", or "torch-<variant>" such as "torch-cu118".
    source: Word = "index"


class CondaPackage(LockedFile):
    build: Word
    subdir: Word


class Environment(_Frozen):
    """One set of wheels that are installed together."""

    wheels: tuple[Wheel, ...]
    held: dict[str, str] = {}  # package -> why it is not simply the newest

    @property
    def versions(self) -> dict[str, str]:
        return {wheel.name: wheel.version for wheel in self.wheels}


class Python(_Frozen):
    version: Dotted
    packages: tuple[CondaPackage, ...]


class Base(_Frozen):
    reference: Annotated[str, Field(pattern=r"^[A-Za-z0-9\[][A-Za-z0-9_.:/@\[\]-]*$")]
    digest: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")] | None = None


class Envelope(_Frozen):
    """Where the image runs."""

    compute_capabilities: tuple[Dotted, ...]
    driver: Dotted  # the oldest


class NamedGpu(_Frozen):
    name: str
    compute_capability: Dotted


class Lock(_Frozen):
    version: Literal[1] = 1
    id: Word
    inputs: Sha256  # of the cell: another value makes the lock stale
    cuda: Dotted  # major.minor
    cudnn: Dotted
    flavor: Literal["runtime", "devel"] = "runtime"
    libraries: Literal["wheels", "system"] = "wheels"
    torch_mode: Literal["shared", "separate", "cpu"] | None = None  # None without torch
    name: Word | None = None
    gpus: tuple[NamedGpu, ...] = ()
    envelope: Envelope
    base: Base
    apt: tuple[AptPackage, ...] = ()
    python: Python
    main: Environment
    torch: Environment | None = None  # only with `torch_mode: separate`

    @property
    def environments(self) -> tuple[Environment, ...]:
        return (self.main, self.torch) if self.torch else (self.main,)

    @property
    def download_size(self) -> int:
        wheels = [wheel for environment in self.environments for wheel in environment.wheels]
        return sum({file.sha256: file.size for file in (*self.python.packages, *wheels)}.values())
