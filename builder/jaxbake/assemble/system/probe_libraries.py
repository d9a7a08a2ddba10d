"""Prints what CUDA the loader finds, as JSON. The image's own Python runs it on the base."""

from __future__ import annotations

import ctypes
import json
import os
import re
import shutil
import sys
from pathlib import Path

# What may follow `.so.`, newest first.
ENDINGS = [*map(str, range(20, 6, -1)), "11.0", "10.2", "10.1", "10.0"]
FAMILIES = ("cudart", "cublas", "cusparse", "cusolver", "cufft", "cudnn")
TOOLS = ("bin/ptxas", "nvvm/libdevice/libdevice.10.bc")


def version_of(family: str, name: str, library: ctypes.CDLL) -> str:
    number = ctypes.c_int()
    if family == "cudnn":
        parts = []
        for index in range(3):
            library.cudnnGetProperty(index, ctypes.byref(number))
            parts.append(str(number.value))
        return ".".join(parts)
    if family == "cudart" and not library.cudaRuntimeGetVersion(ctypes.byref(number)):
        return f"{number.value // 1000}.{number.value % 1000 // 10}"
    # Before CUDA 12 the runtime tells nothing without a driver, but its file's name does.
    stem = re.escape(name.partition(".so.")[0])
    major = name.partition(".so.")[2].partition(".")[0]
    found = re.search(rf"/{stem}\.so\.({major}\.\d+\.[\d.]+)", Path("/proc/self/maps").read_text())
    return found[1] if found else ""


def main() -> None:
    versions: dict[str, dict[str, str]] = {family: {} for family in FAMILIES}
    broken = []
    for family in FAMILIES:
        for ending in ENDINGS:
            name = f"lib{family}.so.{ending}"
            try:
                library = ctypes.CDLL(name)
                versions[family][ending] = version_of(family, name, library)
            except (OSError, AttributeError) as error:
                if not str(error).startswith(f"{name}: cannot open"):
                    broken.append(f"{name}: {error}")
    roots = list(filter(None, [os.getenv("CUDA_ROOT"), "/usr/local/cuda", "/opt/cuda"]))
    absent = [tool for tool in TOOLS if not any(Path(root, tool).is_file() for root in roots)]
    if shutil.which("ptxas"):
        absent = [tool for tool in absent if tool != TOOLS[0]]
    json.dump({"versions": versions, "broken": broken, "absent": absent}, sys.stdout)


if __name__ == "__main__":
    main()
