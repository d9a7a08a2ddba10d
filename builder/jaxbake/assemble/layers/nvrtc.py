"""The links that an old cuDNN needs. Their layout is that of images/fetch/nvrtc.py."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jaxbake.assemble.layers.parts import InstalledWheel
from jaxbake.assemble.scripts import shipped_script
from jaxbake.lock.model import LockedFile
from jaxbake.oci.tar import TarEntry, link_entry
from jaxbake.spec.layers import LayerContext

_layout = functools.partial(shipped_script, "images/fetch/nvrtc.py")


@dataclass(frozen=True)
class NvrtcLinks:
    wheels: tuple[InstalledWheel, ...]

    @property
    def downloads(self) -> tuple[LockedFile, ...]:
        return tuple(each.wheel for each in self.wheels)

    @property
    def identity(self) -> object:
        return ["nvrtc", _layout().checksum, [each.identity for each in self.wheels]]

    def entries(self, context: LayerContext) -> Iterator[TarEntry]:
        files = {entry.path for each in self.wheels for entry in each.entries(context)}
        for link, target in _layout().links(files).items():
            yield link_entry(link, target)


def nvrtc_links(wheels: Sequence[InstalledWheel]) -> NvrtcLinks | None:
    if not _layout().is_needed({each.wheel.name: each.wheel.version for each in wheels}):
        return None
    return NvrtcLinks(tuple(each for each in wheels if each.wheel.name in _layout().WHEELS))
