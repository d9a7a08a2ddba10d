"""An image as a registry holds it."""

import functools
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, Field

from jaxbake.oci.blobs import obtain_blob
from jaxbake.oci.image import Image, Layer
from jaxbake.oci.manifest import CONFIG_TYPE, LAYER_TYPE, Blob
from jaxbake.oci.registry.documents import OR_EMPTY_LIST, OR_EMPTY_MAP, Malformed, Manifest, parse
from jaxbake.oci.registry.repository import Repository
from jaxbake.progress import Progress

_CONFIG_TYPES = (CONFIG_TYPE, "application/vnd.docker.container.image.v1+json")


@dataclass(frozen=True, kw_only=True)
class RemoteImage(Image):
    """Its layers can be fetched while its repository is open."""

    repository: str
    manifest: Manifest  # what its tags point at, which may be an index
    size: int  # compressed
    steps: int  # in its history

    @property
    def digest(self) -> str:
        return self.manifest.digest

    @property
    def reference(self) -> str:
        return f"{self.repository}@{self.digest}"


class _Runtime(BaseModel, extra="allow"):
    labels: Annotated[dict[str, str], OR_EMPTY_MAP] = Field({}, alias="Labels")


class _Layers(BaseModel):
    diff_ids: Annotated[list[str], OR_EMPTY_LIST] = []


class _Config(BaseModel):
    config: Annotated[_Runtime, OR_EMPTY_MAP] = _Runtime(Labels={})
    os: str = ""
    architecture: str = ""
    rootfs: _Layers
    history: Annotated[list[Any], OR_EMPTY_LIST] = []


def find_remote(repository: Repository, reference: str) -> RemoteImage | None:
    manifest = repository.manifest(reference)
    return image_of(repository, manifest) if manifest else None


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
    document = repository.document(contents.config)
    config = parse(_Config, document, what)

    def fetch(index: int, progress: Progress) -> Blob:
        if len(contents.layers) != len(config.rootfs.diff_ids):
            raise Malformed(f"{what} lists other layers than its manifest.", "Push it again.")
        layer = contents.layers[index]
        with progress.step(f"Pulling {layer.digest[:19]}", layer.size) as advance:
            path = obtain_blob(layer.digest, lambda to: repository.download(layer, to, advance))
        kind = LAYER_TYPE if layer.media_type.endswith("gzip") else layer.media_type
        return Blob(layer.digest, layer.size, kind, path)

    return RemoteImage(
        platform=f"{config.os}/{config.architecture}",
        config=config.config.model_dump(by_alias=True),
        layers=tuple(
            Layer(diff_id, functools.partial(fetch, index))
            for index, diff_id in enumerate(config.rootfs.diff_ids)
        ),
        fetch_config=lambda _: document,
        repository=repository.full_name,
        manifest=manifest,
        size=sum(layer.size for layer in contents.layers),
        steps=len(config.history),
    )
