"""Which cells CI has to build, and which runners can verify each."""

from collections.abc import Sequence
from pathlib import Path

from jaxbake.compat import misfits
from jaxbake.lock.model import Lock
from jaxbake.matrix import Runner
from jaxbake.oci.registry.repository import Repository
from jaxbake.publish.catalog.gather import gather_catalog
from jaxbake.render.cell_files import recipe_checksum
from jaxbake.spec.names import CANDIDATE, FALLBACK


def released_cells(repository: Repository, locks: Sequence[Lock], project: Path) -> set[str]:
    """Those whose full tag holds a build of this recipe, with a pass and no standing failure."""
    starts = tuple(f"cuda{lock.cuda}-cudnn" for lock in locks)
    catalog = gather_catalog(
        repository, lambda tag: tag.startswith(starts) and not tag.endswith((CANDIDATE, FALLBACK))
    )
    recipes = {image.recipe for image in catalog.images if image.status == "released"}
    return {lock.id for lock in locks if recipe_checksum(lock, project) in recipes}


def runners_for(lock: Lock, runners: Sequence[Runner]) -> tuple[list[Runner], list[str]]:
    """The runners to send the cell to, and why not each of the others."""
    objections = [(each, misfits(lock.envelope, [each.gpu], each.driver)) for each in runners]
    unfit = [runner for runner, why in objections if why]
    reasons = [reason for _, why in objections for reason in why]
    chosen: dict[frozenset[str], Runner] = {}
    for runner in (each for each in runners if each not in unfit):
        # GitHub gives a job to any runner that has all of its labels.
        if rival := next((it for it in unfit if _labels(runner) <= _labels(it)), None):
            reasons.append(
                f"the labels of the {runner.gpu.name} runner also match the {rival.gpu.name} "
                "runner, so give it one of its own"
            )
        else:
            chosen.setdefault(_labels(runner), runner)
    return list(chosen.values()), reasons


def _labels(runner: Runner) -> frozenset[str]:
    return frozenset(label.lower() for label in runner.labels)
