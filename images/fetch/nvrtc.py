"""Put NVRTC where cuDNN before 8.8 looks for it.

cuDNN and cuBLAS try `libnvrtc.so`, a name that no wheel has. They could do without, but that cuDNN
takes the leftover error for its own and aborts: https://github.com/pytorch/pytorch/issues/97041

Both engines use `is_needed` and `links`, which touch no file. As a program it applies them.
"""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Mapping
from importlib.metadata import distributions
from pathlib import Path

CUDNN, NVRTC = "nvidia-cudnn-cu11", "nvidia-cuda-nvrtc-cu11"
WHEELS = (CUDNN, NVRTC, "nvidia-cublas-cu11", "torch")  # an old torch has copies inside
_ASKERS = ("libcublasLt.so.11", "libcudnn_cnn_infer.so.8")


def is_needed(versions: Mapping[str, str]) -> bool:
    if CUDNN not in versions or NVRTC not in versions:
        return False
    return tuple(map(int, versions[CUDNN].split(".")[:2])) < (8, 8)


def links(files: Collection[str]) -> dict[str, str]:
    """Link -> target, from the paths of WHEELS. NVRTC seeks its builtins beside the link."""
    targets = {}
    for file in sorted(files):
        folder, name = posixpath.split(file)
        if folder.endswith("/nvidia/cuda_nvrtc/lib") and name.startswith("libnvrtc"):
            targets["libnvrtc.so" if name.startswith("libnvrtc.so") else name] = file
    folders = {posixpath.dirname(file) for file in files if posixpath.basename(file) in _ASKERS}
    wanted = {f"{folder}/{name}": file for folder in folders for name, file in targets.items()}
    return {link: wanted[link] for link in sorted(wanted) if link not in files}


def main() -> None:
    installed = {each.metadata["Name"].replace("_", "-"): each for each in distributions()}
    if is_needed({name: each.version for name, each in installed.items()}):
        wheels = [installed[name] for name in WHEELS if name in installed]
        files = {str(file.locate()) for each in wheels for file in each.files or ()}
        for link, target in links(files).items():
            Path(link).symlink_to(target)


if __name__ == "__main__":
    main()
