"""`docker save`: the blobs of an image in the daemon, by way of the cache."""

import hashlib
import json
import tarfile
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import docker
from docker.errors import NotFound

from jaxbake.cache.leases import scratch_dir
from jaxbake.oci.blobs import (
    find_layer,
    index_layer,
    layer_in,
    obtain_blob,
    store_config,
    store_tar,
)
from jaxbake.oci.compression import CHUNK, DamagedStream, read_chunks
from jaxbake.oci.manifest import INDEX_TYPE, MANIFEST_TYPE, PLAIN_LAYER_TYPE
from jaxbake.oci.registry.documents import Manifest
from jaxbake.oci.registry.seen import remember_manifest
from jaxbake.oci.unpacking import layer_type
from jaxbake.progress import Advance, Progress
from jaxbake.runtime.docker.daemon import daemon_errors
from jaxbake.runtime.errors import runtime_trouble

_DOING = "saving the image"
_LARGEST_DOCUMENT = 4 << 20
_SOURCE = "containerd.io/distribution.source."  # then a registry's host, without its port


@dataclass(frozen=True)
class Saved:
    is_whole: bool  # the containerd store leaves out what it lacks, without a word
    sources: set[str]  # host/path of where that store has pulled or pushed the image


def save_image(client: docker.DockerClient, image_id: str, progress: Progress) -> Saved:
    """Archives name their members last, so content tells them apart."""
    found = inspect_image(client, image_id)
    wanted = {diff_id for diff_id in diff_ids_of(found) if not find_layer(diff_id)}
    # Only the containerd store has a descriptor, and its size is not that of its archive.
    size = None if found.get("Descriptor") else found.get("Size")
    documents: dict[str, bytes] = {}
    with daemon_errors(_DOING):
        url = f"{client.api.base_url}/images/{image_id}/get"
        with (
            progress.step("Reading layers from Docker", size) as advance,
            scratch_dir() as folder,
            closing(client.api.get(url, stream=True, timeout=None)) as response,
        ):
            if not response.ok:
                raise runtime_trouble(_DOING, response.text)
            try:
                with tarfile.open(fileobj=response.raw, mode="r|", bufsize=CHUNK) as archive:
                    for member in archive:
                        content = archive.extractfile(member) if member.isfile() else None
                        spool = folder / "member"
                        documents[member.name] = (
                            _take(content, spool, wanted, advance) if content else b""
                        )
                return _described(documents, image_id)
            except (tarfile.TarError, DamagedStream, KeyError, ValueError) as error:
                raise runtime_trouble(_DOING, f"its archive is not whole ({error})") from error


def held_images(
    client: docker.DockerClient, known: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    """Image id -> diff ids. The daemon is asked only about images that are not `known`."""
    held = {
        image_id: known.get(image_id) or diff_ids_of(inspect_image(client, image_id))
        for image_id in client.api.images(quiet=True)
    }
    return {image_id: diff_ids for image_id, diff_ids in held.items() if diff_ids}


def inspect_image(client: docker.DockerClient, reference: str) -> dict[str, Any]:
    """Empty if the daemon has no such image."""
    with daemon_errors(f"looking for {reference}"), suppress(NotFound):
        return client.images.get(reference).attrs
    return {}


def diff_ids_of(inspected: Mapping[str, Any]) -> list[str]:
    return (inspected.get("RootFS") or {}).get("Layers") or []


def _described(documents: Mapping[str, bytes], image_id: str) -> Saved:
    listed = (json.loads(documents["manifest.json"] or b"[]") or [{}])[0]
    if config := documents.get(listed.get("Config", "")):
        store_config(config, image_id)
    entries = json.loads(documents.get("index.json", b"{}")).get("manifests") or []
    sources = {
        f"{name.removeprefix(_SOURCE)}/{path}"
        for entry in entries
        for name, paths in (entry.get("annotations") or {}).items()
        if name.startswith(_SOURCE)
        for path in paths.split(",")
    }
    return Saved(bool(config) and documents.keys() >= set(listed["Layers"]), sources)


def _take(content: IO[bytes], spool: Path, wanted: set[str], advance: Advance) -> bytes:
    """Cache the member unless it is a tar that is not wanted. Returns it if it is JSON."""
    hashed = hashlib.sha256()
    with spool.open("wb") as file:
        while chunk := content.read(CHUNK):
            file.write(chunk)
            hashed.update(chunk)
            advance(len(chunk))
    digest, start = "sha256:" + hashed.hexdigest(), b"".join(read_chunks(spool, size=1))
    if start in (b"{", b"[") and spool.stat().st_size < _LARGEST_DOCUMENT:
        if b'"schemaVersion"' in (document := spool.read_bytes()):
            implied = INDEX_TYPE if "manifests" in json.loads(document) else MANIFEST_TYPE
            remember_manifest(Manifest(document, implied))
        return document
    if layer_type(spool) != PLAIN_LAYER_TYPE:  # the very blob that the engine was given
        obtain_blob(digest, spool.replace)
        if (layer := layer_in(digest)).diff_id in wanted:
            index_layer(layer, layer.diff_id)
    elif digest in wanted:
        store_tar(read_chunks(spool))
        wanted.remove(digest)
    return b""
