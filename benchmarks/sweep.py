"""Plan every JAX release that has a CUDA plugin on the index, on every CUDA release.

    python benchmarks/sweep.py

Each cell must end in a lock without errors, or in an explained refusal whose nearest entry locks.
JAX's release page is replaced by an empty one, so that the index alone decides.
"""

import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from jaxbake import compat
from jaxbake.matrix import Cell
from jaxbake.matrix.load import expand
from jaxbake.matrix.models import Entry
from jaxbake.resolve.candidates.cells import listing_target
from jaxbake.resolve.plan import Plan, plan_cells
from jaxbake.resolve.session import open_session


def jax_releases() -> list[str]:
    with open_session() as session:
        cell = Cell(compat.cuda_versions()[0])
        target = listing_target(session, cell)
        plugins = {
            str(version)
            for major in compat.facts().cuda_majors
            for version in session.finder.releases(target, f"jax-cuda{major}-plugin")
        }
        releases = [str(version) for version in session.finder.releases(target, "jax")]
    return [v for v in releases if (known := compat.jax_release(v)) and known.jaxlib in plugins]


def nearest_cell(plan: Plan) -> Cell:
    [cell] = expand(Entry.model_validate(plan.nearest), Entry.model_validate({}), Path())
    return cell


def fault(plan: Plan, locking: set[Cell]) -> str | None:
    errors = [finding for finding in plan.findings if finding.severity == "error"]
    if plan.lock:
        versions = plan.lock.main.versions
        has_cuda = "+cuda" in versions["jaxlib"] or any("-plugin" in name for name in versions)
        right = has_cuda and versions["jax"] == plan.cell.jax
        return None if right and not errors else "a wrong lock"
    if not errors or not all(error.message and error.fix and error.culprits for error in errors):
        return "no explanation"
    if not plan.nearest or nearest_cell(plan) not in locking:
        return "no nearest entry that locks"
    return None


def main() -> int:
    started = time.perf_counter()
    jaxes, cudas = jax_releases(), compat.cuda_versions()
    plans = plan_cells([Cell(cuda, jax=jax) for jax in jaxes for cuda in cudas], {})
    offered = {nearest_cell(plan) for plan in plans if plan.nearest}
    locking = {plan.cell for plan in plan_cells(offered, {}) if plan.lock}
    faults = {plan.cell.id: found for plan in plans if (found := fault(plan, locking))}

    outcomes = Counter("locked" if p.lock else f"refused: {p.findings[0].rule}" for p in plans)
    print(f"{len(jaxes)} JAX releases by {len(cudas)} CUDA releases: {len(plans)} cells")
    for outcome, count in outcomes.most_common():
        print(f"{count:6}  {outcome}")
    for cell_id, found in faults.items():
        print(f"{cell_id}: {found}")
    wall, cpu = time.perf_counter() - started, sum(os.times()[:4])
    print(f"{len(faults)} faults; {wall:.0f} s, {cpu:.0f} CPU s, load {os.getloadavg()[0]:.1f}")
    return int(bool(faults))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        os.environ["JAXBAKE_JAX_RELEASES"] = empty
        sys.exit(main())
