"""pip, told where the locked files are."""

from __future__ import annotations

import ensurepip
import os
from pathlib import Path
from typing import Any

HANDED_OVER = Path("/build/cell/downloads")
JAX_RELEASES = "https://storage.googleapis.com/jax-releases/jax_cuda_releases.html"
TORCH_INDEXES = "https://download.pytorch.org/whl"


def pip(python: Path, command: str) -> list[str]:
    # It runs from the wheel that Python carries, so that the image holds only the locked one.
    wheel = max(Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"))
    quiet = ["--no-cache-dir", "--disable-pip-version-check", "--progress-bar=off"]
    return [str(python), "-I", "-B", str(wheel / "pip"), command, "--no-deps", *quiet]


def only_in(folder: Path) -> list[str]:
    return ["--isolated", "--no-index", f"--find-links={folder}"]


def sources_of(files: list[dict[str, Any]]) -> list[str]:
    """Each file is asked for by its hash, so a further source cannot put another in its place."""
    if HANDED_OVER.is_dir():
        return only_in(HANDED_OVER)
    options = []
    for source in sorted({file["source"] for file in files}):
        if source == "jax-releases":
            options.append("--find-links=" + (os.getenv("JAXBAKE_JAX_RELEASES") or JAX_RELEASES))
        elif source.startswith("torch-"):
            root = (os.getenv("JAXBAKE_TORCH_INDEX") or TORCH_INDEXES).rstrip("/")
            options.append(f"--extra-index-url={root}/{source.partition('-')[2]}")
    return options
