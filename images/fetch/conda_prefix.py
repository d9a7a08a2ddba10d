"""Join the prefix of a cell's conda packages to the image's Python and wheels.

The prefix has no Python, NumPy or CUDA of its own. Links and a .pth file lead to the image's.
Both engines use all but `main`, which applies the links in the `fetch` stage.
"""

from __future__ import annotations

import io
import json
import re
import shutil
import sys
import tarfile
from collections.abc import Collection
from pathlib import Path

PREFIX = "/opt/conda"
PYTHON = "/opt/python"

_LIBRARY = re.compile(r"lib[^/]*\.so(\.[^/]+)?")
_SONAME = re.compile(r"lib[^/]*\.so\.[0-9][^/]*")
_OF_NVIDIA = re.compile(rf"{PYTHON}/lib/[^/]+/site-packages/nvidia/[^/]+/lib/{_LIBRARY.pattern}")
_METADATA = re.compile(r"lib/[^/]+/site-packages/([^/-]+)-[^/]+\.(dist|egg)-info(/|$)")
# Jupyter looks for its pages, kernels and extensions under sys.prefix.
_UNDER_PYTHON = re.compile(rf"{PREFIX}(?=/(share|etc)/jupyter(/|$))")


def empty_python(folder: Path, version: str, subdir: str) -> Path:
    """A package `python` with no files. From it an installer learns where modules belong."""
    index = {"name": "python", "version": version, "build": "0", "build_number": 0}
    info = {"index": {**index, "subdir": subdir}, "paths": {"paths": [], "paths_version": 1}}
    path = folder / f"python-{version}-0.tar.bz2"
    with tarfile.open(path, "w:bz2") as archive:
        for name, content in info.items():
            member, text = tarfile.TarInfo(f"info/{name}.json"), json.dumps(content).encode()
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    return path


def remove_twins(prefix: Path, wheels: Collection[str]) -> None:
    """Planning knows a wheel's twin by its name. One of another name shows only in its files."""
    for record in sorted((prefix / "conda-meta").glob("*.json")):
        files = json.loads(record.read_bytes())["files"]
        found = filter(None, map(_METADATA.match, files))
        holds = {re.sub(r"[_.]+", "-", each[1]).lower() for each in found}
        if holds and holds.issubset(wheels):
            for path in (prefix / file for file in files if "/site-packages/" in file):
                path.unlink(missing_ok=True)
                for folder in path.parents:  # an empty one would pass for a package
                    if not folder.is_dir() or any(folder.iterdir()):
                        break
                    folder.rmdir()


def place(path: str) -> str:
    """Where a path of the prefix lies in the image."""
    return _UNDER_PYTHON.sub(PYTHON, path, count=1)


def path_file(minor: str) -> tuple[str, str]:
    """Its path and text. The wheels come first on sys.path."""
    site = f"lib/python{minor}/site-packages"
    return f"{PYTHON}/{site}/conda.pth", f'import site; site.addsitedir("{PREFIX}/{site}")\n'


def python_links(minor: str, own: Collection[str], pythons: Collection[str]) -> dict[str, str]:
    """Link -> target, from the paths of both prefixes. A link takes the place of a file.

    A process loads one library of a name, so both `lib` folders hold the same, and Python's where
    each has one: the lock keeps it the newer. ctypes and wheels then find conda's libraries too.
    """
    ours, theirs = _in_lib(PREFIX, own), _in_lib(PYTHON, pythons)
    links = {f"{PREFIX}/lib/{n}": f"{PYTHON}/lib/{n}" for n in theirs if _SONAME.fullmatch(n)}
    links.update({f"{PYTHON}/lib/{n}": f"{PREFIX}/lib/{n}" for n in ours - theirs})
    names = ("python", "python3", f"python{minor}")
    links.update({f"{PREFIX}/bin/{name}": f"{PYTHON}/bin/python{minor}" for name in names})
    return dict(sorted(links.items()))


def cuda_links(files: Collection[str]) -> dict[str, str]:
    """Link -> target, from the paths of the wheels. Each library seeks the others beside it."""
    libraries = sorted(filter(_OF_NVIDIA.fullmatch, files))
    return {f"{PREFIX}/lib/{path.rpartition('/')[2]}": path for path in libraries}


def _in_lib(prefix: str, paths: Collection[str]) -> set[str]:
    split = (path.rpartition("/") for path in paths)
    return {n for folder, _, n in split if folder == f"{prefix}/lib" and _LIBRARY.fullmatch(n)}


def main(loads_cuda: bool) -> None:
    minor = "{}.{}".format(*sys.version_info)
    own, pythons = ([str(path) for path in Path(it, "lib").glob("*")] for it in (PREFIX, PYTHON))
    links = python_links(minor, own, pythons)
    if loads_cuda:
        found = Path(PYTHON).glob(f"lib/python{minor}/site-packages/nvidia/*/lib/*")
        links = {**cuda_links([str(path) for path in found]), **links}
    for link, target in links.items():
        Path(link).parent.mkdir(exist_ok=True)
        Path(link).unlink(missing_ok=True)
        Path(link).symlink_to(target)
    for folder in Path(PREFIX).glob("*/*"):
        if (placed := place(str(folder))) != str(folder):
            shutil.copytree(folder, placed, symlinks=True, dirs_exist_ok=True)
            shutil.rmtree(folder)
    path, text = path_file(minor)
    Path(path).write_text(text)


if __name__ == "__main__":
    main(json.loads(Path("/build/cell/lock.json").read_bytes())["conda"]["loads_cuda"])
