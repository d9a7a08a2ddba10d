"""Promotion: giving a pushed image its release tags. Nothing else sets one in a registry."""

from collections.abc import Container
from dataclasses import dataclass

from jaxbake.errors import CheckFailed
from jaxbake.oci.references import TAG
from jaxbake.oci.registry.artifacts import is_artifact_tag
from jaxbake.oci.registry.image import RemoteImage, find_remote
from jaxbake.oci.registry.repository import Repository
from jaxbake.publish.lineage import check_not_a_child
from jaxbake.publish.receipts import Standing, standing_of
from jaxbake.publish.signing import sign
from jaxbake.publish.tags import earned_tags, is_immutable, is_release
from jaxbake.spec.envelope import is_a, named_gpus
from jaxbake.spec.names import CANDIDATE


@dataclass(frozen=True)
class Terms:
    all_gpus: bool = False
    replace_parent: bool = False
    signing_key: str | None = None


@dataclass(frozen=True)
class TagUpdate:
    tag: str
    before: str | None  # the digest that it held
    after: str


def promote(
    repository: Repository, image: RemoteImage, terms: Terms, leave: Container[str] = ()
) -> tuple[TagUpdate, ...]:
    """Give the image its release tags, fullest first. A refusal comes before any tag moves."""
    stem, *others = _release_tags(image, standing_of(repository, image), terms)
    tags = (stem, *(tag for tag in others if tag not in leave))
    manifests = {tag: repository.manifest(tag) for tag in tags}
    holders = {tag: find_remote(repository, m.digest) for tag, m in manifests.items() if m}
    if not terms.replace_parent:
        candidate = stem + CANDIDATE
        check_not_a_child(
            repository, image, [*holders.items(), (candidate, find_remote(repository, candidate))]
        )
    moves = []
    for tag in tags:
        before = manifest.digest if (manifest := manifests[tag]) else None
        stays = before is not None and _must_stay(tag, image, holders[tag])
        moves.append(TagUpdate(tag, before, before if before and stays else image.digest))
    if terms.signing_key:
        sign(repository, image.digest, terms.signing_key)
    # The full tag is last, so that `ci-matrix` takes no interrupted promotion for a release.
    for move in [*moves[1:], moves[0]]:
        if move.before != move.after:
            repository.set_tag(move.tag, image.manifest)
    return tuple(moves)


def _release_tags(image: RemoteImage, standing: Standing, terms: Terms) -> tuple[str, ...]:
    if failures := standing.failures:
        machines = ", and on ".join(standing.failing_machines)
        failed = (check.name for f in failures for check in f.receipt.report.with_status("failed"))
        raise CheckFailed(
            f"{image.reference} has failed on {machines} ({', '.join(dict.fromkeys(failed))}).",
            "Only a later pass on the same GPU type and driver clears a failure.",
        )
    if standing.report is None:
        raise CheckFailed(
            f"{image.reference} has no passing receipt.",
            "Verify it on a GPU (`jaxbake verify --json`, or `jaxbake job`), "
            "and give the report to `jaxbake attest`.",
        )
    tags = earned_tags(image, standing.report)
    if not is_release(image, tags):
        raise CheckFailed(
            f"{image.reference} was built on a fallback base, and can never become a release.",
            "Build it again where its base can be pulled, or with BASE=bootstrap.",
        )
    if unfit := [tag for tag in tags if is_artifact_tag(tag) or not TAG.fullmatch(tag)]:
        raise CheckFailed(
            f"The image's labels and report give it {unfit[0]!r}, which cannot be a release tag.",
            "Check the jaxbake.alias and jaxbake.name labels in its Dockerfile.",
        )
    if terms.all_gpus:
        passed = [run.gpu for run in standing.passes]
        names = named_gpus(image.labels)
        if missing := [name for name in names if not any(is_a(gpu, name) for gpu in passed)]:
            raise CheckFailed(
                f"{image.reference} has no pass on {', '.join(missing)}, which its cell names.",
                "Attest a run on each, or leave out --all-gpus.",
            )
    return tags


def _must_stay(tag: str, image: RemoteImage, holder: RemoteImage | None) -> bool:
    """Whether the tag is immutable. Raises if it is, and holds another fingerprint."""
    if holder and holder.fingerprint == image.fingerprint:
        return is_immutable(tag, image.fingerprint)
    if is_immutable(tag, image.fingerprint) or (holder and is_immutable(tag, holder.fingerprint)):
        raise CheckFailed(
            f"The immutable tag {image.repository}:{tag} holds another image.",
            "jaxbake never moves one. If it was pushed by mistake, delete it from the registry.",
        )
    return False
