"""The layer of a cell's conda packages. Its layout is that of images/fetch/conda_prefix.py."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from jaxbake.assemble.conda import link_added, prefix_layout
from jaxbake.assemble.layers.parts import CondaPrefix, InstalledWheel
from jaxbake.cache.leases import scratch_dir
from jaxbake.compat.versions import minor_of
from jaxbake.lock.model import Lock, LockedFile
from jaxbake.oci.tar import TarEntry, file_entry, folder_entries, link_entry
from jaxbake.spec.layers import LayerContext
from jaxbake.spec.paths import CONDA


@dataclass(frozen=True)
class CondaPackages:
    lock: Lock
    python: CondaPrefix

    @property
    def downloads(self) -> tuple[LockedFile, ...]:
        return (*self.lock.added_conda, *self.python.downloads)

    @property
    def identity(self) -> object:
        hashes = [package.sha256 for package in self.lock.added_conda]
        wheels = sorted(self.lock.main.versions)
        return ["conda packages", prefix_layout().checksum, hashes, self.python.identity, wheels]

    def entries(self, context: LayerContext) -> Iterator[TarEntry]:
        layout, minor = prefix_layout(), minor_of(self.lock.python.version)
        linked = context.folder / "conda"
        if not linked.exists():  # its bytecode reads it a second time
            for package in self.lock.added_conda:
                context.downloaded(package)
            with scratch_dir() as folder:
                link_added(self.lock, folder).rename(linked)
        own = list(folder_entries(linked, CONDA))
        paths = [[entry.path for entry in each] for each in (own, self.python.entries(context))]
        links = layout.python_links(minor, *paths)
        yield from (replace(it, path=layout.place(it.path)) for it in own if it.path not in links)
        yield from (link_entry(link, target) for link, target in links.items())
        path, text = layout.path_file(minor)
        yield file_entry(path, text.encode())


@dataclass(frozen=True)
class CudaLinks:
    wheels: tuple[InstalledWheel, ...]  # NVIDIA's

    @property
    def downloads(self) -> tuple[LockedFile, ...]:
        return tuple(each.wheel for each in self.wheels)

    @property
    def identity(self) -> object:
        return ["links to CUDA", prefix_layout().checksum, [each.identity for each in self.wheels]]

    def entries(self, context: LayerContext) -> Iterator[TarEntry]:
        files = {entry.path for each in self.wheels for entry in each.entries(context)}
        for link, target in prefix_layout().cuda_links(files).items():
            yield link_entry(link, target)
