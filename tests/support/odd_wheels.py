"""Wheels that use every corner of the format, and ones that break it."""

import base64
import hashlib
import random
import zipfile

from jaxbake.lock.model import Wheel

NOISE = random.Random(0).randbytes(100_000)
LARGE = NOISE + bytes(1_500_000) + NOISE
LONG_NAME = "odd/" + "folder-with-a-long-name/" * 12 + "n" * 120 + ".txt"
ENTRY_POINTS = """
[console_scripts]
Odd-Tool = odd.cli:Commands.run [extra]

[gui_scripts]
odd-window = odd.cli:window

[other]
not-a-command = odd
"""
CLI = """
class Commands:
    def run():
        print("ran", "a" in {"a", None, 3})

def window():
    return 7
"""


def member(name, mode=0o644, compression=zipfile.ZIP_DEFLATED):
    info = zipfile.ZipInfo(name)
    info.external_attr, info.compress_type = (0o100000 | mode) << 16, compression
    return info


def write_wheel(folder, members, name="odd", wheel_version="1.0"):
    """`members` maps a name or a ZipInfo to its content. Returns the path and the lock's row."""
    info = f"{name}-1.0.dist-info"
    members = {
        **members,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": f"Wheel-Version: {wheel_version}\nRoot-Is-Purelib: false\n",
    }
    path, record = folder / f"{name}-1.0-py3-none-any.whl", ""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo("empty-folder/"), b"")
        for key, content in members.items():
            entry = member(key) if isinstance(key, str) else key
            data = content.encode() if isinstance(content, str) else content
            with archive.open(entry, "w", force_zip64="zip64" in entry.filename) as file:
                file.write(data)
            record += f'"{entry.filename}",{record_hash(data)},{len(data)}\n'
        archive.writestr(member(f"{info}/RECORD"), f"{record}{info}/RECORD,,\n")
    return path, locked(path, name)


def odd_wheel(folder):
    return write_wheel(
        folder,
        {
            "odd/__init__.py": "",
            "odd/cli.py": CLI,
            "odd/python2.py": "print 'this does not parse'",
            "odd/latin.py": b"# coding: latin-1\nNAME = '\xe9'\n",
            "odd/shipped.py": "",
            "odd/__pycache__/shipped.cpython-312.pyc": b"stale",
            "odd/größe, 大.txt": "a name that needs UTF-8 and quoting",
            LONG_NAME: "long",
            "odd/zip64.bin": LARGE,
            member("odd/libspliced.so", 0o775): LARGE,
            member("odd/stored.bin", 0o600, zipfile.ZIP_STORED): LARGE,
            member("odd/bzip2.bin", compression=zipfile.ZIP_BZIP2): NOISE,
            member("odd-1.0.data/scripts/odd-script", 0o755): "#!python -u\nprint('script')\n",
            member("odd-1.0.data/scripts/odd-shell", 0o755): "#!/bin/sh\necho shell\n",
            "odd-1.0.data/headers/odd.h": "int odd;",
            "odd-1.0.data/data/share/odd/sample.py": "NOT_IMPORTED = 1",
            "odd-1.0.data/purelib/odd_pure.py": "",
            "odd-1.0.data/platlib/odd_plat.py": "",
            "odd-1.0.dist-info/entry_points.txt": ENTRY_POINTS,
        },
    )


def locked(path, name):
    content = path.read_bytes()
    sha256 = hashlib.sha256(content).hexdigest()
    return Wheel(name=name, version="1.0", file=path.name, sha256=sha256, size=len(content))


def record_hash(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
