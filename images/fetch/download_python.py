"""Install the locked conda-forge packages when jaxbake has not handed them over."""

import asyncio
import hashlib
import json
import os
import shutil
import sys
import urllib.request
from pathlib import Path

import rattler

BUILD = Path("/build")


def main() -> None:
    lock = json.loads((BUILD / "cell/lock.json").read_bytes())
    prefixes = {
        "/opt/python": lock["python"]["packages"],
        "/opt/devel": lock.get("devel", {}).get("packages"),
        "/opt/cc": lock.get("c_compiler"),
    }
    for prefix, packages in prefixes.items():
        if packages:
            install(packages, Path(prefix))


def install(packages: "list[dict[str, str]]", prefix: Path) -> None:
    channel = rattler.Channel(os.environ.get("CONDA_CHANNEL") or "conda-forge").base_url.rstrip("/")
    records = []
    for package in packages:
        name, subdir = package["file"], package["subdir"]
        print(f"Downloading {name}", flush=True)
        request = urllib.request.Request(
            f"{channel}/{subdir}/{name}", headers={"User-Agent": "jaxbake"}
        )
        with urllib.request.urlopen(request, timeout=120) as response:
            content = response.read()
        if hashlib.sha256(content).hexdigest() != package["sha256"]:
            sys.exit(f"{name} does not have the hash in lock.json")
        (BUILD / name).write_bytes(content)
        record = rattler.PackageRecord(
            package["name"], package["version"], rattler.BuildString(package["build"]), 0, subdir
        )
        records.append(rattler.RepoDataRecord(record, name, (BUILD / name).as_uri(), channel))
    asyncio.run(rattler.install(records, prefix, BUILD / "conda-cache", show_progress=False))
    shutil.rmtree(prefix / "conda-meta")  # it names the channel


if __name__ == "__main__":
    main()
