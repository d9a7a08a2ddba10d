"""What a published catalog offers a machine."""

from fnmatch import fnmatchcase

from jaxbake.compat import Gpu
from jaxbake.matrix import AUTO, Selectors, specifier
from jaxbake.matrix.selection import normalised
from jaxbake.picking.choice import Offer, TargetMachine, objections_of
from jaxbake.publish.catalog.model import CatalogImage


def catalog_offer(
    repository: str, image: CatalogImage, selectors: Selectors, target: TargetMachine
) -> Offer:
    passed = [Gpu(run.gpu, run.compute_capability) for run in image.runs if run.verdict == "passed"]
    failed = [run.gpu for run in image.runs if run.verdict == "failed"]
    objections = _missed(image, selectors) or objections_of(image.envelope, target)
    if image.status == "failing":
        objections.append(f"it failed its checks{' on ' if failed else ''}{', '.join(failed)}")
    is_release = image.status in ("released", "superseded")
    ran = ", ".join(dict.fromkeys(gpu.name for gpu in passed))
    standing = "a published release" if is_release else "a published candidate, not yet released"
    return Offer(
        name=image.tags[0] if image.tags else image.reference,
        reference=f"{repository}:{image.tags[0]}" if image.tags else image.reference,
        standing=f"It is {standing}; " + (f"it passed on {ran}." if ran else "no GPU has run it."),
        objections=tuple(objections),
        exists=True,
        is_release=is_release,
        verified_on=tuple(passed),
        made_for=image.gpus,
    )


def _missed(image: CatalogImage, selectors: Selectors) -> list[str]:
    missed = []
    for axis in ("cuda", "cudnn", "jax", "torch", "python", "flavor"):
        text = (getattr(selectors, axis) or "").strip()
        held = image.flavor if axis == "flavor" else getattr(image.versions, axis)
        if text and not _meets(axis, held, normalised(axis, text)):
            missed.append(f"its {axis} is {held or 'none'}, not {text}")
    if selectors.id and not fnmatchcase(image.cell.lower(), selectors.id.strip().lower()):
        missed.append(f"its cell is {image.cell}")
    return missed


def _meets(axis: str, held: str | None, wanted: str) -> bool:
    if axis == "flavor" or wanted == "none" or held is None:
        return (held or "none") == wanted
    return wanted == AUTO or specifier(wanted).contains(held.partition("+")[0])
