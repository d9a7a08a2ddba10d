"""Keep the base's forward-compatibility driver from taking the place of the host's.

NVIDIA's container toolkit puts it first whenever the host's driver is older, also on a GeForce or
a driver branch that it does not support. No lock needs it: an envelope starts at a driver that runs
the cell's CUDA by itself.

A COPY cannot delete, so each library becomes a link that leads nowhere. The toolkit's hook passes
over links (cmd/nvidia-cdi-hook/cudacompat). libnvidia-container follows them, and drops a library
whose digits after `.so.` match the host's driver (src/nvc_mount.c, later src/cli/compat_mode.c).

Both engines use `LIST` and `links`. As a program it puts the links into /build/root.
"""

from __future__ import annotations

import json
import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

# Shell, since a base has no Python. A layer must name the real folder, not a link to it.
LIST = (
    "(cd -P /usr/local/cuda/compat 2>/dev/null && for name in lib*.so.*; do "
    '[ -f "$name" ] && [ ! -L "$name" ] && echo "compat $PWD/$name"; done; true)'
)
# No digits match every driver. A name without `.so.` would be mounted, and stop the container.
_NOWHERE = "libcuda.so.hidden-by-jaxbake"


def links(listed: str, apt: Iterable[str]) -> dict[str, str]:
    """Link -> target, from what LIST printed. A cell that names the package in `apt` keeps it."""
    if any(package.startswith("cuda-compat") for package in apt):
        return {}
    return dict.fromkeys(sorted(re.findall(r"(?m)^compat (/.*)$", listed)), _NOWHERE)


def main() -> None:
    apt = json.loads(Path("/build/cell/lock.json").read_bytes()).get("apt", ())
    for link, target in links(subprocess.check_output(["sh", "-c", LIST], text=True), apt).items():
        path = Path(f"/build/root{link}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)


if __name__ == "__main__":
    main()
