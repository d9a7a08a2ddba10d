"""The C compiler that Triton calls. Its layout is that of images/fetch/c_compiler.py."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from jaxbake.assemble.layers.parts import CondaPrefix
from jaxbake.assemble.scripts import shipped_script
from jaxbake.lock.model import CondaPackage
from jaxbake.oci.tar import TarEntry, file_entry
from jaxbake.platforms import Platform
from jaxbake.spec.layers import LayerContext
from jaxbake.spec.paths import C_COMPILER

_layout = functools.partial(shipped_script, "images/fetch/c_compiler.py")


@dataclass(frozen=True)
class CCompiler:
    downloads: tuple[CondaPackage, ...]
    platform: Platform

    @property
    def identity(self) -> object:
        return [self._prefix.identity, _layout().checksum]

    def entries(self, context: LayerContext) -> Iterator[TarEntry]:
        yield from (e for e in self._prefix.entries(context) if not _layout().is_left_out(e.path))
        yield file_entry(_layout().empty_header(self.platform.machine), b"")

    @property
    def _prefix(self) -> CondaPrefix:
        return CondaPrefix(self.downloads, self.platform, C_COMPILER)
