"""Which GPUs the code inside a shared library can run on.

nvcc stores device code in ELF sections as a row of fat binaries, each a row of images. The
layout is undocumented, but an image's header is never compressed.
"""

from __future__ import annotations

import mmap
import struct
from pathlib import Path
from typing import Iterator, NamedTuple

_ELF64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_ELF_HEADER = struct.Struct("<40xQ10xHHH")  # section table: offset, stride, count, names' index
_SECTION = struct.Struct("<I20xQQ")  # name, offset, size
_SECTION_NAMES = (b".nv_fatbin", b"__nv_relfatbin", b".ldata")  # cuFFT uses the last
_MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"  # with the version and the header's size
_EMPTY_UP_TO = 4096  # what nvcc leaves, for its default GPU, in a library that has no kernels
_FATBIN = struct.Struct("<8xQ")  # size of what follows
_IMAGE = struct.Struct("<H2xIQ12xI8xQ")  # kind, size of the header, of the rest, sm, flags
_PTX, _MACHINE_CODE = 1, 2
_ARCHITECTURE_ONLY, _FAMILY_ONLY = 1 << 20, 1 << 21


class Target(NamedTuple):
    ptx: bool
    sm: int  # 86 for compute capability 8.6
    suffix: str = ""

    def __str__(self) -> str:
        return f"{'compute' if self.ptx else 'sm'}_{self.sm}{self.suffix}"

    def runs_on(self, sm: int) -> bool:
        if self.suffix == "a":
            return sm == self.sm
        if self.ptx and not self.suffix:
            return sm >= self.sm  # the driver compiles it
        return sm >= self.sm and sm // 10 == self.sm // 10


def sm_number(compute_capability: str) -> int:
    major, _, minor = compute_capability.partition(".")
    return int(major) * 10 + int(minor or 0)


def targets(library: Path, empty_up_to: int = _EMPTY_UP_TO) -> set[Target]:
    """Empty for a file without device code. Raises ValueError for a damaged one."""
    with library.open("rb") as file:
        if file.read(len(_ELF64_LITTLE_ENDIAN)) != _ELF64_LITTLE_ENDIAN:
            raise ValueError("it is no 64-bit ELF library")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                spans = _sections(data, empty_up_to)
                return {target for span in spans for target in _images(data, *span)}
            except (struct.error, IndexError, OverflowError) as error:
                raise ValueError("it is cut short or damaged") from error


def _sections(data: mmap.mmap, empty_up_to: int) -> Iterator[tuple[int, int]]:
    table, stride, count, names_index = _ELF_HEADER.unpack_from(data)
    sections = [_SECTION.unpack_from(data, table + index * stride) for index in range(count)]
    for name, offset, size in sections:
        start = sections[names_index][1] + name
        if data[start : start + 32].split(b"\0")[0] in _SECTION_NAMES:
            if offset + size > len(data):
                raise IndexError(name)
            if size > empty_up_to:
                yield offset, offset + size


def _images(data: mmap.mmap, position: int, end: int) -> Iterator[Target]:
    while True:
        position = data.find(_MAGIC, position, end)  # skips the padding
        if position < 0:
            return
        (body,) = _FATBIN.unpack_from(data, position)
        position += _FATBIN.size
        stop = position + body
        while position < stop:
            kind, header, body, sm, flags = _IMAGE.unpack_from(data, position)
            if not header:
                raise ValueError(f"its device code is damaged at byte {position}")
            if kind in (_PTX, _MACHINE_CODE):
                suffix = "a" if flags & _ARCHITECTURE_ONLY else "f" if flags & _FAMILY_ONLY else ""
                yield Target(kind == _PTX, sm, suffix)
            position += header + body
