"""Takes the place of jaxbake-verify in images of made-up wheels, where JAX cannot run.

It compares what is installed with the lock, and claims a GPU whenever one is required.
"""

import json
import platform
import re
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

lock = json.loads(Path("/opt/jaxbake/lock.json").read_text())
wheels = [d for d in distributions() if not str(d.locate_file("")).startswith("/opt/conda/")]
installed = {d.metadata["Name"].lower().replace("_", "-"): d.version for d in wheels}
packages = [*lock["main"]["wheels"], *lock["main"].get("from_source", ())]
locked = {wheel["name"]: wheel["version"] for wheel in packages}
on_gpu = "--require-gpu" in sys.argv
if Path("/app").is_dir():  # an application may add its own package
    installed = {name: version for name, version in installed.items() if name in locked}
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
if (file := Path("/opt/jaxbake/checks.json")).exists():
    own = json.loads(file.read_text())
    for kind, commands in (("check", own["checks"]), ("gpu-check", own["gpu_checks"] * on_gpu)):
        for number, command in enumerate(commands):
            status, output = subprocess.getstatusoutput(command)
            check = {"status": "failed" if status else "passed", "detail": output}
            report["checks"].append({"name": f"{kind}:{number}", **check})
            report["level"] = "failed" if status else report["level"]
print(json.dumps(report))
sys.exit(report["level"] == "failed")
