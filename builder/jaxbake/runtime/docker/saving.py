"""`docker save`: the blobs of an image in the daemon, by way of the cache."""

import hashlib
import json
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import IO

import docker
from docker.errors import NotFound

from jaxbake.cache.leases import scratch_dir
from jaxbake.oci.blobs import find_config, find_layer, store_config, store_tar
from jaxbake.oci.compression import CHUNK, inflate_file, read_chunks
from jaxbake.oci.manifest import Blob
from jaxbake.progress import Advance, Progress
from jaxbake.runtime.docker.daemon import daemon_errors
from jaxbake.runtime.errors import runtime_trouble

_DOING = "saving the image"
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_LARGEST_DOCUMENT = 4 << 20


def saved_config(client: docker.DockerClient, image_id: str, progress: Progress) -> bytes:
    if blob := find_config(image_id):
        return blob.path.read_bytes()
    with daemon_errors(_DOING):
        return _save(client, image_id, progress)


def saved_layer(
    client: docker.DockerClient, image_id: str, diff_ids: list[str], progress: Progress
) -> Blob:
    """The blob of the last of `diff_ids`, which are the image's layers up to that one."""
    if (layer := find_layer(diff_ids[-1])) is None:
        with daemon_errors(_DOING):
            # The smallest image that has them is mostly the base, which spares saving gigabytes.
            held = held_images(client, {})
            holders = [image for image, own in held.items() if own[: len(diff_ids)] == diff_ids]
            _save(client, min(holders, key=lambda it: len(held[it]), default=image_id), progress)
        if (layer := find_layer(diff_ids[-1])) is None:
            raise runtime_trouble(_DOING, "its archive lacks a layer", "Build it again.")
    return layer.blob


def held_images(
    client: docker.DockerClient, known: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """Image id -> diff ids. The daemon is asked only about images that are not `known`."""
    held = {}
    for image_id in client.api.images(quiet=True):
        with suppress(NotFound):  # removed meanwhile
            held[image_id] = known.get(image_id) or (
                client.images.get(image_id).attrs["RootFS"].get("Layers") or []
            )
    return held


def _save(client: docker.DockerClient, image_id: str, progress: Progress) -> bytes:
    """Returns the configuration. Archives name their members last, so content tells them apart."""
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
            raise runtime_trouble(_DOING, response.text)
        try:
            with tarfile.open(fileobj=response.raw, mode="r|", bufsize=CHUNK) as archive:
                for member in archive:
                    if member.isfile() and (content := archive.extractfile(member)):
                        document = _take(content, folder / "member", wanted, advance)
                        documents[member.name] = document
            config = documents[json.loads(documents["manifest.json"])[0]["Config"]]
        except (tarfile.TarError, KeyError, ValueError) as error:
            raise runtime_trouble(_DOING, f"its archive is not whole ({error})") from error
    store_config(config, image_id)
    return config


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
        raise runtime_trouble(
            _DOING, "it has a zstd layer, which jaxbake cannot read", "Use a base with gzip layers."
        )

    def plain() -> Iterator[bytes]:
        return inflate_file(spool) if start.startswith(_GZIP) else read_chunks(spool)

    hashed = hashlib.sha256()
    for chunk in plain() if wanted else ():
        hashed.update(chunk)
    if (diff_id := "sha256:" + hashed.hexdigest()) in wanted:
        store_tar(plain())
        wanted.remove(diff_id)
    return b""
