"""Takes the place of jaxbake-verify in images of made-up wheels, where JAX cannot run.

It compares what is installed with the lock, and claims a GPU whenever one is required.
"""

import json
import platform
import re
import sys
from importlib.metadata import distributions
from pathlib import Path

lock = json.loads(Path("/opt/jaxbake/lock.json").read_text())
installed = {d.metadata["Name"].lower().replace("_", "-"): d.version for d in distributions()}
packages = [*lock["main"]["wheels"], *lock["main"].get("from_source", ())]
locked = {wheel["name"]: wheel["version"] for wheel in packages}
on_gpu = "--require-gpu" in sys.argv
whole = installed == locked
release = dict(re.findall(r'(?m)^(\w+)="?([\w.]*)', Path("/etc/os-release").read_text()))
report = {
    "version": 1,
    "level": "failed" if not whole else "verified" if on_gpu else "inspected",
    "fingerprint": sys.argv[sys.argv.index("--fingerprint") + 1],
    "driver": "570.86.15" if on_gpu else None,
    "gpus": [{"name": "Made-up GPU", "compute_capability": "9.0"}] if on_gpu else [],
    "found": {
        "cuda": lock["cuda"],
        "cudnn": lock["cudnn"],
        "jax": installed.get("jax"),
        "python": platform.python_version(),
        "os": release["ID"] + release["VERSION_ID"],
    },
    "checks": [
        {
            "name": "packages",
            "status": "passed" if whole else "failed",
            "detail": str(sorted(installed.items() ^ locked.items())),
            "warnings": [],
        },
        {"name": "gpu-jax", "status": "passed" if on_gpu else "skipped", "needs_gpu": True},
    ],
}
print(json.dumps(report))
sys.exit(0 if whole else 1)
