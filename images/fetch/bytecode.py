"""Bytecode that is the same on every run and valid whatever the files' times are.

Both engines run this with the image's own Python. As a program it turns one file of frames into
another: sources in, bytecode out. It imports little, since nothing has bytecode yet.
"""

from __future__ import annotations

import gc
import marshal
import struct
import sys
import warnings
from importlib.util import MAGIC_NUMBER, cache_from_source, source_hash
from types import CodeType

FRAME = struct.Struct("<QQ")  # the sizes of the path and of the content that follow
_CHECKED_HASH = struct.pack("<I", 0b11)
_FLAG_REF = 0x80


def bytecode(path: str, source: bytes) -> bytes | None:
    """None for a library's own tests, a quarter of all sources, and for one that does not parse."""
    if "/tests/" in path.partition("/site-packages/")[2]:
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            code = compile(source, path, "exec", dont_inherit=True, optimize=0)
        dumped = marshal.dumps(code) if sys.version_info >= (3, 11) else _dump_sorting_sets(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
        return None
    return MAGIC_NUMBER + _CHECKED_HASH + source_hash(source) + dumped


def _dump_sorting_sets(code: CodeType) -> bytes:
    """Before 3.11 a set is written in hash order, and the hash of None is its random address."""
    sets: dict[bytes, frozenset[object]] = {}

    def with_markers(value: object) -> object:
        if isinstance(value, CodeType):
            return value.replace(co_consts=tuple(map(with_markers, value.co_consts)))
        if isinstance(value, frozenset):
            marker = b"\xff\x00jaxbake set %d\x00\xff" % len(sets)
            sets[marker] = value
            return marker
        return value

    dumped = marshal.dumps(with_markers(code))  # type: ignore[arg-type]
    for marker, members in sets.items():
        # Format 2 has no references, so those around the set keep their numbers.
        items = sorted(marshal.dumps(item, 2) for item in members)  # type: ignore[arg-type]
        before, _, after = dumped.partition(struct.pack("<I", len(marker)) + marker)
        kind = bytes([before[-1] & _FLAG_REF | ord(">")])
        dumped = b"".join([before[:-1], kind, struct.pack("<I", len(items)), *items, after])
    return dumped


def main(sources_file: str, results_file: str) -> None:
    gc.disable()  # compiling makes no cycles
    with open(sources_file, "rb") as sources, open(results_file, "wb") as results:  # noqa: PTH123
        while sizes := sources.read(FRAME.size):
            name, source = map(sources.read, FRAME.unpack(sizes))
            if compiled := bytecode(name.decode(), source):
                target = cache_from_source(name.decode(), optimization="").encode()
                results.writelines([FRAME.pack(len(target), len(compiled)), target, compiled])


if __name__ == "__main__":
    main(*sys.argv[1:])
