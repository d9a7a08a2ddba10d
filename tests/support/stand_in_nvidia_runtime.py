"""runc as NVIDIA's runtime wraps it in legacy mode, on a machine whose driver is too old.

It follows NVIDIA/nvidia-container-toolkit, internal/config/image/cuda_image.go. The first
argument is a file in which each container that is given the GPU is noted.
"""

import json
import os
import sys
from pathlib import Path

_, log, *arguments = sys.argv
if "create" in arguments:
    file = Path(arguments[arguments.index("--bundle") + 1], "config.json")
    spec = json.loads(file.read_text())
    given = dict(pair.partition("=")[::2] for pair in spec["process"]["env"])
    is_legacy = given.get("CUDA_VERSION") and not given.get("NVIDIA_REQUIRE_CUDA")
    if given.get("NVIDIA_VISIBLE_DEVICES", "all" if is_legacy else "") not in ("", "void"):
        with Path(log).open("a") as notes:
            print(spec["process"]["args"], file=notes)
        if given.get("NVIDIA_REQUIRE_CUDA") and not given.get("NVIDIA_DISABLE_REQUIRE"):
            sys.exit("nvidia-container-cli: requirement error: unsatisfied condition")
        for target in ("/dev/nvidiactl", "/usr/lib/x86_64-linux-gnu/libcuda.so.525.60.13"):
            mount = {"destination": target, "source": "/dev/null", "options": ["bind"]}
            spec["mounts"].append(mount | {"type": "bind"})
        file.write_text(json.dumps(spec))
os.execvp("runc", ["runc", *arguments])
