"""An image as a registry holds it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, Field

from jaxbake.errors import BadInput
from jaxbake.oci.registry.documents import OR_EMPTY_LIST, OR_EMPTY_MAP, Manifest, parse
from jaxbake.oci.registry.repository import Repository
from jaxbake.runtime.docker.store import fingerprint
from jaxbake.spec.settings import CELL_LABEL, LOCK_LABEL

_CONFIG_TYPES = (
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
)


@dataclass(frozen=True)
class RemoteImage:
    repository: str
    manifest: Manifest  # what its tags point at, which may be an index
    fingerprint: str
    labels: Mapping[str, str]
    size: int  # compressed
    diff_ids: tuple[str, ...] = ()
    steps: int = 0  # in its history

    @property
    def digest(self) -> str:
        return self.manifest.digest

    @property
    def reference(self) -> str:
        return f"{self.repository}@{self.digest}"

    def is_child_of(self, other: "RemoteImage") -> bool:
        return (
            self.labels.get(LOCK_LABEL) == other.labels.get(LOCK_LABEL)
            and self.diff_ids[: len(other.diff_ids)] == other.diff_ids
            and (len(self.diff_ids), self.steps) > (len(other.diff_ids), other.steps)
            and self.fingerprint != other.fingerprint
        )


class _Runtime(BaseModel, extra="allow"):
    labels: Annotated[dict[str, str], OR_EMPTY_MAP] = Field({}, alias="Labels")


class _Layers(BaseModel):
    diff_ids: Annotated[list[str], OR_EMPTY_LIST] = []


class _Config(BaseModel):
    config: Annotated[_Runtime, OR_EMPTY_MAP] = _Runtime(Labels={})
    rootfs: _Layers
    history: Annotated[list[Any], OR_EMPTY_LIST] = []


def find_remote(repository: Repository, reference: str) -> RemoteImage | None:
    manifest = repository.manifest(reference)
    return image_of(repository, manifest) if manifest else None


def get_remote(repository: Repository, reference: str) -> RemoteImage:
    """The image that a user named, which must come from jaxbake or from one of its images."""
    name = repository.full_name + ("@" if ":" in reference else ":") + reference
    manifest = repository.manifest(reference)
    if manifest is None:
        raise BadInput(
            f"The registry has no {name}.", "Check the name, or `jaxbake push` the image first."
        )
    image = image_of(repository, manifest)
    if image is None or CELL_LABEL not in image.labels:
        raise BadInput(
            f"{name} was not built by jaxbake, nor from such an image.",
            "Name one that `jaxbake push` printed, or a child of one, for linux/amd64 alone.",
        )
    return image


def image_of(repository: Repository, manifest: Manifest) -> RemoteImage | None:
    """None for what is not one image: an artifact, or an index of several platforms."""
    contents = manifest.contents
    # BuildKit wraps an image in an index, beside attestations of the platform "unknown".
    images = [each for each in contents.manifests if each.platform.get("os") != "unknown"]
    if len(images) == 1 and (inner := repository.manifest(images[0].digest)):
        contents = inner.contents
    if contents.config is None or contents.config.media_type not in _CONFIG_TYPES:
        return None
    what = f"The configuration of {repository.full_name}@{manifest.digest}"
    config = parse(_Config, repository.document(contents.config), what)
    return RemoteImage(
        repository=repository.full_name,
        manifest=manifest,
        fingerprint=fingerprint(config.rootfs.diff_ids, config.config.model_dump(by_alias=True)),
        labels=config.config.labels,
        size=sum(layer.size for layer in contents.layers),
        diff_ids=tuple(config.rootfs.diff_ids),
        steps=len(config.history),
    )
