"""Questions to the dynamic loader of this process."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

_RTLD_DI_LINKMAP, _RTLD_DI_SERINFO, _RTLD_DI_SERINFOSIZE = 2, 4, 5


class _LinkMap(ctypes.Structure):
    _fields_ = (("address", ctypes.c_void_p), ("name", ctypes.c_char_p))


class _SearchFolder(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("flags", ctypes.c_uint))


class _SearchPath(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("count", ctypes.c_uint), ("first", _SearchFolder))


def _dlinfo(library: ctypes.CDLL, request: int, answer: object) -> None:
    if ctypes.CDLL("libdl.so.2").dlinfo(ctypes.c_void_p(library._handle), request, answer):
        raise OSError(f"dlinfo failed for {library._name}")


def already_loaded(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
    except OSError:
        return None


def path_of(library: ctypes.CDLL) -> str:
    link = ctypes.POINTER(_LinkMap)()
    _dlinfo(library, _RTLD_DI_LINKMAP, ctypes.byref(link))
    return os.path.realpath(os.fsdecode(link.contents.name))


def search_path(library: ctypes.CDLL) -> list[str]:
    """The folders that the loader tries, in order, when this library opens another by name."""
    head = _SearchPath()
    _dlinfo(library, _RTLD_DI_SERINFOSIZE, ctypes.byref(head))
    answer = ctypes.create_string_buffer(max(head.size, ctypes.sizeof(head)))
    _dlinfo(library, _RTLD_DI_SERINFOSIZE, answer)
    _dlinfo(library, _RTLD_DI_SERINFO, answer)
    folders = (_SearchFolder * head.count).from_buffer(answer, _SearchPath.first.offset)
    return [os.fsdecode(folder.name) for folder in folders]


def open_as(callers: list[str], name: str) -> ctypes.CDLL:
    """Open a library by name as the first of these loaded libraries to find it would."""
    return already_loaded(name) or ctypes.CDLL(_found_by(callers, name))


def error_after_opening(callers: list[str], name: str) -> str:
    """What dlerror says then. From glibc 2.34 on, that includes what the library tried in vain."""
    libdl = ctypes.CDLL("libdl.so.2")
    dlopen, dlerror = libdl.dlopen, libdl.dlerror  # looking either up would clear the error
    dlerror.restype = ctypes.c_char_p
    dlopen(os.fsencode(name if already_loaded(name) else _found_by(callers, name)), os.RTLD_LAZY)
    return os.fsdecode(dlerror() or b"")


def _found_by(callers: list[str], name: str) -> str:
    handles = filter(None, map(already_loaded, callers))
    paths = (f"{folder}/{name}" for handle in handles for folder in search_path(handle))
    return next((path for path in paths if os.access(path, os.R_OK)), name)


def mapped_files() -> set[str]:
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    return {line[line.index("/") :] for line in lines if "/" in line}


def file_at(address: int) -> str | None:
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        start, end = (int(part, 16) for part in line.split()[0].split("-"))
        if start <= address < end and "/" in line:
            return line[line.index("/") :]
    return None
