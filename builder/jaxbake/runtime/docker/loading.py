"""`docker load`, without the layers that the daemon has already."""

import re
import threading
from collections.abc import Iterator, Sequence

import docker

from jaxbake.errors import Abandoned, OutsideTrouble
from jaxbake.oci.blobs import drop_if_damaged, layer_in
from jaxbake.oci.compression import DamagedStream
from jaxbake.oci.image import Image, Layer, shared_layers
from jaxbake.oci.layout import TaggedImage, blob_name, load_manifest, whole_archive
from jaxbake.oci.manifest import ZSTD_LAYER_TYPE, Blob, canonical_json, digest_of
from jaxbake.oci.tar import TarEntry, file_entries, file_entry, stream_tar
from jaxbake.oci.unpacking import tar_chunks
from jaxbake.progress import Advance, Progress
from jaxbake.runtime.docker.daemon import daemon_errors
from jaxbake.runtime.docker.kinds import StoreKind
from jaxbake.runtime.docker.saving import diff_ids_of, held_images, inspect_image
from jaxbake.runtime.errors import DamagedLayer, DiskFull, runtime_trouble

_DOING = "loading layers"
_STEP = "Loading the image into Docker"
_QUIET = Progress()  # for a load that runs inside its caller's step


class Loader:
    def __init__(self, client: docker.DockerClient, kind: StoreKind, progress: Progress) -> None:
        self.client, self.kind, self.progress = client, kind, progress
        self.is_incremental = kind == StoreKind.CLASSIC
        self.is_local = client.api.base_url in (
            "http+docker://localhost",
            "http+docker://localnpipe",
        )
        self.interrupted = threading.Event()
        self._chains: dict[str, list[str]] = {}

    def held(self, diff_ids: Sequence[str]) -> int:
        if not self.is_incremental:
            return 0
        with daemon_errors(_DOING):
            self._chains = held_images(self.client, self._chains)
        return max((shared_layers(diff_ids, each) for each in self._chains.values()), default=0)

    def load(self, image: Image, shown: Progress = _QUIET) -> str:
        """Returns the image's id."""
        blobs: list[Blob] = []
        try:
            if self.is_incremental:
                return _loaded_id(self.send(self._lacking(image, blobs, shown), shown, _STEP))
            image_id = digest_of(image.config_file(shown))
            if self.kind != StoreKind.CONTAINERD and self._has(image_id):
                return image_id
            packed = image.pack(shown)
            if self.kind == StoreKind.CONTAINERD and self._has(packed.digest):
                return packed.digest
            blobs += packed.layers
            entries = file_entries(whole_archive([TaggedImage(packed)]))
            return _loaded_id(self.send(entries, shown, _STEP))
        except DiskFull:
            raise
        except OutsideTrouble as trouble:
            if sum(drop_if_damaged(layer_in(blob.digest)) for blob in set(blobs)):
                raise DamagedLayer("A cached layer was damaged.", "Try again.") from trouble
            if not self.is_incremental:
                raise
            # Someone may have removed the image that held a layer which was left out.
            self.progress.note(f"{trouble.cause} Trying again with the whole image.")
        self.is_incremental = False
        return self.load(image, shown)

    def check_interrupted(self) -> None:
        if self.interrupted.is_set():
            raise Abandoned

    def send(self, entries: Sequence[TarEntry], shown: Progress, title: str) -> str:
        """Returns what the daemon said."""

        def chunks(advance: Advance) -> Iterator[bytes]:
            left = size
            try:
                for chunk in stream_tar(entries):
                    self.check_interrupted()
                    yield chunk
                    advance(counted := min(left, len(chunk)))  # the tar's headers are not in it
                    left -= counted
            except DamagedStream as error:
                raise runtime_trouble(_DOING, f"{error}.") from error
            shown.detail("unpacking")

        said, size = "", sum(entry.size for entry in entries)
        total = size if size >= 1e6 else None
        with shown.step(title, total) as advance, daemon_errors(_DOING):
            for event in self.client.api.load_image(chunks(advance), quiet=True):  # type: ignore[no-untyped-call]
                if "error" in event:
                    raise runtime_trouble(_DOING, event["error"])
                said += event.get("stream", "")
        if "Error unpacking" in said:
            raise runtime_trouble(_DOING, said)
        return said

    def _has(self, image_id: str) -> bool:
        return bool(diff_ids_of(inspect_image(self.client, image_id)))

    def _lacking(self, image: Image, blobs: list[Blob], shown: Progress) -> list[TarEntry]:
        """Adds the blobs that it takes to `blobs`."""
        config = image.config_file(shown)
        manifest = canonical_json([load_manifest(digest_of(config), image.diff_ids)])
        layers = dict.fromkeys(image.layers[self.held(image.diff_ids) :])
        documents = {blob_name(digest_of(config)): config, "manifest.json": manifest}
        return [*(self._entry(each, blobs, shown) for each in layers), *file_entries(documents)]

    def _entry(self, layer: Layer, blobs: list[Blob], shown: Progress) -> TarEntry:
        """The daemon inflates several times slower than ISA-L, so only a network gets gzip."""
        name = blob_name(layer.diff_id)
        if self.is_local and layer.tar and layer.tar.exists():
            return file_entry(name, layer.tar)
        blobs.append(blob := layer.fetch(shown))
        if self.is_local or blob.media_type == ZSTD_LAYER_TYPE:  # which Engine 20 cannot read
            size = layer_in(blob.digest).plain_size
            return TarEntry(name, size=size, chunks=lambda: tar_chunks(blob.path))
        return file_entry(name, blob.path)


def _loaded_id(said: str) -> str:
    """Docker says `Loaded image ID:`, and Podman `Loaded image:`."""
    if loaded := re.search(r"Loaded image(?: ID)?: (sha256:[0-9a-f]{64})", said):
        return loaded[1]
    raise runtime_trouble(_DOING, said or "it named no image")
