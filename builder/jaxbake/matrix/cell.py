"""One image as the matrix asks for it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from jaxbake.compat.model import Gpu

AUTO = "auto"
BOOTSTRAP = "bootstrap"


@dataclass(frozen=True)
class Cell:
    """Version axes hold `auto`, a prefix such as `9.10`, or a range such as `>=9.8,<9.11`."""

    cuda: str  # always major.minor
    cudnn: str = AUTO
    jax: str = AUTO
    python: str = AUTO
    torch: str | None = None
    flavor: Literal["runtime", "devel"] = "runtime"
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    base: str | None = None
    os: str | None = None
    libraries: Literal["wheels", "system"] = "wheels"
    torch_mode: Literal["shared", "separate", "cpu"] = "shared"
    packages: tuple[str, ...] = ()
    apt: tuple[str, ...] = ()
    project: str | None = None
    indexes: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    name: str | None = None
    # Relative paths start here. It is no part of the cell's identity.
    folder: Path = Path()
