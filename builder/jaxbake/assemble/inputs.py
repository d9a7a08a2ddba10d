"""All that goes into one build."""

import functools
from dataclasses import dataclass
from enum import StrEnum

from jaxbake.assemble.base.choice import BaseImage
from jaxbake.lock.model import Lock
from jaxbake.matrix import Cell
from jaxbake.oci.registry.origins import BASE_DIGEST_LABEL
from jaxbake.render.cell_files import cell_files, recipe_checksum, script_files
from jaxbake.render.stages import system_steps
from jaxbake.spec.labels import ALIAS_LABEL, FALLBACK_LABEL, RECIPE_LABEL


class Engine(StrEnum):
    LAYERS = "layers"
    DOCKERFILE = "dockerfile"


@dataclass(frozen=True)
class BuildInputs:
    cell: Cell
    lock: Lock
    base: BaseImage
    alias: str = ""  # the short tag that the image gets once it is verified
    engine: Engine = Engine.LAYERS

    @functools.cached_property
    def files(self) -> dict[str, bytes]:
        """Path under images/ -> content."""
        own = cell_files(self.lock, self.cell.folder)
        return script_files() | {f"{self.lock.id}/{name}": text for name, text in own.items()}

    @property
    def dockerfile(self) -> str:
        return f"{self.lock.id}/Dockerfile"

    @functools.cached_property
    def recipe(self) -> str:
        return recipe_checksum(self.lock, self.cell.folder)

    @functools.cached_property
    def labels(self) -> dict[str, str]:
        """The labels that come from the build, not from the lock."""
        return {
            "org.opencontainers.image.base.name": self.base.name,
            BASE_DIGEST_LABEL: self.base.digest,
            ALIAS_LABEL: self.alias,
            RECIPE_LABEL: self.recipe,
            FALLBACK_LABEL: str(self.base.is_fallback).lower(),
        }

    @functools.cached_property
    def system_steps(self) -> list[str] | None:
        """The `system` stage's instructions; None if the dockerfile engine builds the image."""
        if self.engine == Engine.DOCKERFILE:
            return None
        return system_steps(self.files[self.dockerfile], self.lock)
