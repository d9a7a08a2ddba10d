"""Time `plan` and `lock --check` as a user runs them. It needs the index and conda-forge.

python benchmarks/planning.py
"""

import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from jaxbake.matrix import format_entry, load_matrix
from jaxbake.places import shipped_dir

RUNS = 5
# Small, and with no requirements: each makes its cell one that no other has resolved.
PACKAGES = ("six", "tomli", "idna", "attrs", "toolz", "tqdm", "pytz", "zipp", "wheel")


def run(folder: Path, *arguments: str) -> tuple[float, float]:
    """Seconds on the clock, and of CPU with all child processes."""
    env = os.environ | {"JAXBAKE_CACHE": str(folder / "cache")}
    command = [Path(sys.executable).with_name("jaxbake"), *arguments]
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    if result.returncode:
        sys.exit(result.stdout + result.stderr)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def report(title: str, timings: list[tuple[float, float]]) -> float:
    wall, cpu = (statistics.median(column) for column in zip(*timings, strict=True))
    print(f"| {title} | {wall:.2f} | {cpu:.2f} | {os.getloadavg()[0]:.1f} |", flush=True)
    return wall


def expire_listings(folder: Path) -> None:
    for file in (folder / "cache/metadata").glob("listing-*/*"):
        os.utime(file, (0, 0))


def main() -> None:
    matrix = load_matrix(shipped_dir() / "matrix.yaml")
    cells = list(matrix.cells)
    many = cells + [replace(c, name=name, packages=(name,)) for name in PACKAGES for c in cells]
    print(f"{os.cpu_count()} cores; the median of {RUNS} runs, but for the empty cache.\n")
    print("| command | seconds | CPU seconds | load |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copyfile(matrix.path, folder / "matrix.yaml")
        entries = "".join(
            f"  - {format_entry(replace(cell, inherited=()).entry())}\n" for cell in many
        )
        (folder / "many.yaml").write_text(f"version: 1\nimages:\n{entries}")

        def repeat(*arguments: str) -> list[tuple[float, float]]:
            return [run(folder, *arguments) for _ in range(RUNS)]

        report(f"`plan`, {len(cells)} cells, no locks, empty cache", [run(folder, "plan")])
        few = report("the same, warm cache", repeat("plan"))
        expired = [expire_listings(folder) or run(folder, "plan") for _ in range(RUNS)]
        report("the same, with every listing fetched again", expired)
        run(folder, "plan", "--matrix", "many.yaml")
        tenfold = report(
            f"`plan`, {len(many)} cells, warm cache", repeat("plan", "--matrix", "many.yaml")
        )
        run(folder, "lock")
        report("`plan`, all locks fresh", repeat("plan"))
        report("`lock --check`", repeat("lock", "--check"))
    print(f"\nTen times the cells took {tenfold / few:.1f} times as long.")


if __name__ == "__main__":
    main()
