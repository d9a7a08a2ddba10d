"""The layers of a devel image. Their layout is that of images/fetch/devel.py."""

import functools
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass

from jaxbake.assemble.layers.parts import CondaPrefix, InstalledWheel
from jaxbake.assemble.scripts import shipped_script
from jaxbake.lock.model import CondaPackage, LockedFile
from jaxbake.oci.tar import EXECUTABLE, TarEntry, file_entry, link_entry
from jaxbake.platforms import Platform
from jaxbake.spec.layers import LayerContext

_layout = functools.partial(shipped_script, "images/fetch/devel.py")


@dataclass(frozen=True)
class Toolchain:
    downloads: tuple[CondaPackage, ...]
    platform: Platform

    @property
    def identity(self) -> object:
        return [self._prefix.identity, _layout().checksum]

    def entries(self, context: LayerContext) -> Iterator[TarEntry]:
        return (e for e in self._prefix.entries(context) if not _layout().is_left_out(e.path))

    @property
    def _prefix(self) -> CondaPrefix:
        return CondaPrefix(self.downloads, self.platform, _layout().PREFIX)


@dataclass(frozen=True)
class ToolkitLinks:
    toolchain: Toolchain
    wheels: tuple[InstalledWheel, ...]  # all of the main environment

    @property
    def downloads(self) -> tuple[LockedFile, ...]:
        return (*self.toolchain.downloads, *(each.wheel for each in self._linked))

    @property
    def identity(self) -> object:
        return ["toolkit", self.toolchain.identity, [each.identity for each in self._linked]]

    def entries(self, context: LayerContext) -> Iterator[TarEntry]:
        layout = _layout()
        toolchain = {entry.path for entry in self.toolchain.entries(context)}
        entries = (entry for each in self._linked for entry in each.entries(context))
        files = [entry.path for entry in entries if entry.kind == tarfile.REGTYPE]
        machine = self.toolchain.platform.machine
        for link, target in layout.additions(toolchain, files, machine).items():
            yield link_entry(link, target)
        for script in layout.SCRIPTS:
            yield file_entry(script, layout.NVCC_SCRIPT, EXECUTABLE)

    @property
    def _linked(self) -> list[InstalledWheel]:
        return [each for each in self.wheels if _layout().is_linked(each.wheel.name)]
