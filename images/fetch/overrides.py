"""Make torch's installed metadata name the NVIDIA wheels that the lock has in place of its pins.

pip has no overrides. In a child image it would hold torch's pin against the image's constraints,
and refuse every package that needs torch.

Both engines use `pins_of` and `amended`, which touch no file. As a program it applies them.
"""

from __future__ import annotations

import base64
import hashlib
import json
import re
import sys
from collections.abc import Iterable, Mapping
from importlib.metadata import distributions
from pathlib import Path

WHEELS = ("torch", "cuda-toolkit")  # from 2.11 on, torch pins some through the second
_REQUIRES = re.compile(rb"^Requires-Dist: *([\w.-]+)[^;\r\n]*", re.MULTILINE)
_RECORDED = re.compile(rb"^([^/,\n]+\.dist-info/METADATA),[^\r\n]*", re.MULTILINE)


def pins_of(versions: Mapping[str, str], overridden: Iterable[str]) -> dict[str, str]:
    names = [name for name in overridden if name.startswith("nvidia-") and name in versions]
    return {name: versions[name] for name in names} if "torch" in versions else {}


def amended(metadata: bytes, record: bytes, pins: Mapping[str, str]) -> tuple[bytes, bytes]:
    """A wheel's METADATA and RECORD."""

    def pinned(line: re.Match[bytes]) -> bytes:
        name = _normalized(line[1].decode())
        return f"Requires-Dist: {name}=={pins[name]}".encode() if name in pins else line[0]

    metadata = _REQUIRES.sub(pinned, metadata)
    digest = base64.urlsafe_b64encode(hashlib.sha256(metadata).digest()).rstrip(b"=")
    row = b",sha256=%s,%d" % (digest, len(metadata))
    return metadata, _RECORDED.sub(lambda found: found[1] + row, record)


def _normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def main(lock: Path, environment: str) -> None:
    installed = {_normalized(each.metadata["Name"]): each for each in distributions()}
    overridden = json.loads(lock.read_bytes())[environment].get("overridden", ())
    pins = pins_of({name: each.version for name, each in installed.items()}, overridden)
    for wheel in (installed[name] for name in WHEELS if pins and name in installed):
        own = (file for file in wheel.files or () if len(file.parts) == 2)
        metadata = next(Path(file.locate()) for file in own if file.match("*.dist-info/METADATA"))
        files = (metadata, metadata.with_name("RECORD"))
        for file, content in zip(
            files, amended(files[0].read_bytes(), files[1].read_bytes(), pins)
        ):
            file.write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
