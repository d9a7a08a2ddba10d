"""torch's metadata where the lock overrides its pins, as images/fetch/overrides.py writes it."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from jaxbake.assemble.layers.parts import InstalledWheel
from jaxbake.assemble.scripts import shipped_script
from jaxbake.lock.model import Environment, LockedFile
from jaxbake.oci.tar import TarEntry, file_entry
from jaxbake.spec.layers import LayerContext

_script = functools.partial(shipped_script, "images/fetch/overrides.py")


@dataclass(frozen=True)
class AmendedMetadata:
    owner: InstalledWheel
    pins: tuple[tuple[str, str], ...]

    @property
    def downloads(self) -> tuple[LockedFile, ...]:
        return self.owner.downloads

    @property
    def identity(self) -> object:
        return ["overrides", _script().checksum, self.owner.identity, self.pins]

    def entries(self, context: LayerContext) -> Iterator[TarEntry]:
        found: dict[str, tuple[TarEntry, bytes]] = {}
        for entry in self.owner.entries(context):
            path = PurePosixPath(entry.path)
            is_own = path.parent.match(f"{self.owner.scheme.site_packages}/*.dist-info")
            if is_own and path.name in ("METADATA", "RECORD"):
                found[path.name] = entry, b"".join(entry.chunks())
        files = found["METADATA"], found["RECORD"]
        amended = _script().amended(*(content for _, content in files), dict(self.pins))
        for (entry, _), content in zip(files, amended, strict=True):
            yield file_entry(entry.path, content, entry.mode)


def amendments(
    environment: Environment | None, wheels: Sequence[InstalledWheel]
) -> list[AmendedMetadata]:
    pins = environment and _script().pins_of(environment.versions, environment.overridden)
    pinning = [each for each in wheels if each.wheel.name in _script().WHEELS]
    return [AmendedMetadata(each, tuple(pins.items())) for each in pinning] if pins else []
