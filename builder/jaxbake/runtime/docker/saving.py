"""Any image in the daemon as blobs in the cache."""

import hashlib
import json
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO

import docker
from docker.errors import NotFound

from jaxbake.cache.scratch import scratch_dir
from jaxbake.oci.blobs import find_config, find_layer, store_config, store_layer
from jaxbake.oci.compression import CHUNK, GzipWriter, inflate_file, read_chunks
from jaxbake.oci.manifest import OciImage
from jaxbake.progress import Advance, Progress
from jaxbake.runtime.docker.daemon import daemon_errors, daemon_trouble
from jaxbake.runtime.docker.store import Image

_DOING = "saving the image"
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_LARGEST_DOCUMENT = 4 << 20


def oci_image(client: docker.DockerClient, image: Image, progress: Progress) -> OciImage:
    """The image's blobs, which pruning leaves alone for as long as this process runs."""
    with daemon_errors(_DOING):
        diff_ids = layers_of(client, image.id)
        lacking = [diff_id for diff_id in diff_ids if not find_layer(diff_id)]
        if not find_config(image.id):
            _save(client, image.id, progress)
        elif lacking:
            depth = max(map(diff_ids.index, lacking)) + 1
            _save(client, _smallest_with(client, diff_ids[:depth]) or image.id, progress)
    config = find_config(image.id)
    layers = [layer.blob for diff_id in diff_ids if (layer := find_layer(diff_id))]
    if config is None or len(layers) < len(diff_ids):
        raise daemon_trouble(_DOING, "its archive lacks a part of the image", "Build it again.")
    return OciImage.of(config, layers)


def layers_of(client: docker.DockerClient, image_id: str) -> list[str]:
    return list(client.images.get(image_id).attrs["RootFS"].get("Layers") or [])


def held_images(client: docker.DockerClient, label: str | None = None) -> dict[str, list[str]]:
    """Image id -> diff ids."""
    held = {}
    for image_id in client.api.images(quiet=True, filters={"label": label} if label else None):
        try:
            held[image_id] = layers_of(client, image_id)
        except NotFound:
            continue  # removed meanwhile
    return held


def _smallest_with(client: docker.DockerClient, start: Sequence[str]) -> str | None:
    """Mostly the base, which spares saving the gigabytes above it."""
    held = held_images(client)
    holders = [image for image, layers in held.items() if layers[: len(start)] == start]
    return min(holders, key=lambda image: len(held[image]), default=None)


def _save(client: docker.DockerClient, image_id: str, progress: Progress) -> None:
    """Docker's archives differ by version and name their members last: content tells them apart."""
    found = client.images.get(image_id).attrs
    wanted = {diff_id for diff_id in found["RootFS"]["Layers"] if not find_layer(diff_id)}
    documents: dict[str, bytes] = {}
    with (
        progress.step("Reading layers from Docker", found.get("Size")) as advance,
        scratch_dir() as folder,
        closing(
            client.api.get(
                f"{client.api.base_url}/images/{image_id}/get", stream=True, timeout=None
            )
        ) as response,
    ):
        if not response.ok:
            raise daemon_trouble(_DOING, response.text)
        try:
            with tarfile.open(fileobj=response.raw, mode="r|", bufsize=CHUNK) as archive:
                for member in archive:
                    if member.isfile() and (content := archive.extractfile(member)):
                        document = _take(content, folder / "member", wanted, advance)
                        documents[member.name] = document
            config = documents[json.loads(documents["manifest.json"])[0]["Config"]]
        except (tarfile.TarError, KeyError, ValueError) as error:
            raise daemon_trouble(_DOING, f"its archive is not whole ({error})") from error
    store_config(config, image_id)


def _take(content: IO[bytes], spool: Path, wanted: set[str], advance: Advance) -> bytes:
    """Cache the member if it is a wanted layer. Returns it if it is JSON."""
    with spool.open("wb") as file:
        while chunk := content.read(CHUNK):
            file.write(chunk)
            advance(len(chunk))
    start = b"".join(read_chunks(spool, size=4))
    if start.startswith((b"{", b"[")) and spool.stat().st_size < _LARGEST_DOCUMENT:
        return spool.read_bytes()
    if start == _ZSTD and wanted:
        raise daemon_trouble(
            _DOING, "it has a zstd layer, which jaxbake cannot read", "Use a base with gzip layers."
        )

    def plain() -> Iterator[bytes]:
        return inflate_file(spool) if start.startswith(_GZIP) else read_chunks(spool)

    def fill(writer: GzipWriter) -> None:
        for chunk in plain():
            writer.write(chunk)

    hashed = hashlib.sha256()
    for chunk in plain() if wanted else ():
        hashed.update(chunk)
    if (diff_id := "sha256:" + hashed.hexdigest()) in wanted:
        store_layer(fill)
        wanted.remove(diff_id)
    return b""
