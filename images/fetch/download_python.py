"""Install the locked conda-forge packages when jaxbake has not handed them over."""

import asyncio
import hashlib
import json
import os
import shutil
import sys
import urllib.request
from pathlib import Path
from runpy import run_path

import rattler

BUILD = Path("/build")

layout = run_path(str(Path(__file__).with_name("conda_prefix.py")))


def main() -> None:
    lock = json.loads((BUILD / "cell/lock.json").read_bytes())
    prefixes = {
        "/opt/python": lock["python"]["packages"],
        "/opt/devel": lock.get("devel", {}).get("packages"),
        "/opt/cc": lock.get("c_compiler"),
    }
    for prefix, packages in prefixes.items():
        if packages:
            install(download(packages), Path(prefix))
    if packages := lock.get("conda", {}).get("packages"):
        version, subdir = lock["python"]["version"], str(rattler.Subdir.current())
        empty = layout["empty_python"](BUILD, version, subdir)
        python = {"name": "python", "version": version, "build": "0", "subdir": subdir}
        main = [*lock["main"]["wheels"], *lock["main"].get("from_source", ())]
        records = [*download(packages), record_of(python, empty)]
        install(records, Path(layout["PREFIX"]), {wheel["name"] for wheel in main})


def download(packages: "list[dict[str, str]]") -> "list[rattler.RepoDataRecord]":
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
        records.append(record_of(package, BUILD / name))
    return records


def record_of(package: "dict[str, str]", file: Path) -> rattler.RepoDataRecord:
    build = rattler.BuildString(package["build"])
    record = rattler.PackageRecord(package["name"], package["version"], build, 0, package["subdir"])
    return rattler.RepoDataRecord(record, file.name, file.as_uri(), BUILD.as_uri())


def install(
    records: "list[rattler.RepoDataRecord]", prefix: Path, wheels: "set[str] | None" = None
) -> None:
    asyncio.run(rattler.install(records, prefix, BUILD / "conda-cache", show_progress=False))
    layout["remove_twins"](prefix, wheels or ())
    shutil.rmtree(prefix / "conda-meta")  # it names the build's folders


if __name__ == "__main__":
    main()
