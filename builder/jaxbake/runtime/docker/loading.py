"""`docker load`, without the layers that the daemon has already."""

import functools
import re
import threading
from collections.abc import Iterator, Sequence

import docker

from jaxbake.errors import Abandoned, OutsideTrouble
from jaxbake.oci.blobs import drop_if_damaged, find_layer
from jaxbake.oci.compression import DamagedStream, inflate_file
from jaxbake.oci.image import Image, Layer, shared_layers
from jaxbake.oci.layout import TaggedImage, blob_name, load_manifest, whole_archive
from jaxbake.oci.manifest import canonical_json, digest_of
from jaxbake.oci.tar import TarEntry, file_entries, file_entry, stream_tar
from jaxbake.progress import Progress
from jaxbake.runtime.docker.daemon import daemon_errors
from jaxbake.runtime.docker.saving import held_images
from jaxbake.runtime.errors import DamagedLayer, DiskFull, runtime_trouble

_DOING = "loading layers"
_QUIET = Progress()  # a load runs inside its caller's step


class Loader:
    def __init__(self, client: docker.DockerClient, progress: Progress) -> None:
        self.client, self.progress = client, progress
        self.is_local = client.api.base_url in (
            "http+docker://localhost",
            "http+docker://localnpipe",
        )
        self.interrupted = threading.Event()
        self._chains: dict[str, list[str]] = {}

    @functools.cached_property
    def is_incremental(self) -> bool:
        """The containerd store wants every layer in every archive."""
        with daemon_errors(_DOING):
            return "containerd.snapshotter" not in str(self.client.info().get("DriverStatus"))

    def held(self, diff_ids: Sequence[str]) -> int:
        if not self.is_incremental:
            return 0
        with daemon_errors(_DOING):
            self._chains = held_images(self.client, self._chains)
        return max((shared_layers(diff_ids, each) for each in self._chains.values()), default=0)

    def load(self, image: Image) -> str:
        """Returns the image's id."""
        try:
            if not self.is_incremental:
                return self._send(file_entries(whole_archive([TaggedImage(image.pack(_QUIET))])))
            return self._send(self._lacking(image))
        except DiskFull:
            raise
        except OutsideTrouble as trouble:
            cached = filter(None, map(find_layer, image.diff_ids))
            if sum(map(drop_if_damaged, cached)):
                raise DamagedLayer("A cached layer was damaged.", "Try again.") from trouble
            if not self.is_incremental:
                raise
            # Someone may have removed the image that held a layer which was left out.
            self.progress.note(f"{trouble.cause} Trying again with the whole image.")
        self.is_incremental = False
        return self.load(image)

    def check_interrupted(self) -> None:
        if self.interrupted.is_set():
            raise Abandoned

    def _lacking(self, image: Image) -> list[TarEntry]:
        config = image.config_file(_QUIET)
        manifest = canonical_json([load_manifest(digest_of(config), image.diff_ids)])
        layers = dict.fromkeys(image.layers[self.held(image.diff_ids) :])
        documents = {blob_name(digest_of(config)): config, "manifest.json": manifest}
        return [*map(self._entry, layers), *file_entries(documents)]

    def _entry(self, layer: Layer) -> TarEntry:
        """The daemon inflates several times slower than ISA-L, so only a network gets gzip."""
        name = blob_name(layer.diff_id)
        if self.is_local and layer.tar and layer.tar.exists():
            return file_entry(name, layer.tar)
        blob = layer.fetch(_QUIET)
        if self.is_local and (cached := find_layer(layer.diff_id)):
            return TarEntry(name, size=cached.plain_size, chunks=lambda: inflate_file(cached.path))
        return file_entry(name, blob.path)

    def _send(self, entries: Sequence[TarEntry]) -> str:
        def chunks() -> Iterator[bytes]:
            try:
                for chunk in stream_tar(entries):
                    self.check_interrupted()
                    yield chunk
            except DamagedStream as error:
                raise runtime_trouble(_DOING, f"{error}.") from error

        said = ""
        with daemon_errors(_DOING):
            for event in self.client.api.load_image(chunks(), quiet=True):  # type: ignore[no-untyped-call]
                if "error" in event:
                    raise runtime_trouble(_DOING, event["error"])
                said += event.get("stream", "")
        loaded = re.search(r"Loaded image ID: (sha256:[0-9a-f]{64})", said)
        if loaded is None or "Error unpacking" in said:
            raise runtime_trouble(_DOING, said or "it named no image")
        return loaded[1]
