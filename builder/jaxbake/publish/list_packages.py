"""Runs inside an image, on its Python (3.8 or newer), and prints what is installed there."""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

QUERIES = {
    "deb": ["dpkg-query", "-Wf", "${db:Status-Status} ${Package} ${Version} ${Architecture}\n"],
    "rpm": ["rpm", "-qa", "--qf", "installed %{NAME} %{EVR} %{ARCH}\n"],
}


def fields(path: Path, pattern: str) -> "dict[str, str]":
    with contextlib.suppress(OSError):
        head = path.read_text(encoding="utf-8", errors="replace").partition("\n\n")[0]
        return dict(re.findall(pattern, head, re.MULTILINE))
    return {}


def wheels() -> "list[dict[str, str]]":
    found = []
    for prefix in (Path("/opt/python"), Path("/opt/torch")):
        for info in sorted(prefix.glob("lib/python3*/site-packages/*.*-info")):
            name = "METADATA" if info.suffix == ".dist-info" else "PKG-INFO"
            head = fields(info / name if info.is_dir() else info, r"^([\w-]+): *(.+)")
            licence = head.get("License-Expression") or head.get("License", "")
            if "Name" in head and "Version" in head:
                package = re.sub(r"[-_.]+", "-", head["Name"]).lower()
                found.append({"name": package, "version": head["Version"], "licence": licence[:99]})
    return found


def system() -> "dict[str, object]":
    release = fields(Path("/etc/os-release"), r"^(\w+)=[\"']?([\w.-]*)")
    found: dict[str, object] = {
        "name": release.get("ID") or "linux",
        "version": release.get("VERSION_ID") or release.get("VERSION_CODENAME", ""),
    }
    for kind, query in QUERIES.items():
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            rows = [line.split() for line in subprocess.check_output(query, text=True).splitlines()]
            keys = ("name", "version", "architecture")
            packages = [dict(zip(keys, row[1:])) for row in rows if row[:1] == ["installed"]]  # noqa: B905
            if packages:
                return {**found, "format": kind, "packages": packages}
    return found


if __name__ == "__main__":
    lock = json.loads(Path("/opt/jaxbake/lock.json").read_bytes())
    json.dump({"lock": lock, "wheels": wheels(), "system": system()}, sys.stdout)
