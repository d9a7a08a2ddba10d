"""Promotion: giving a pushed image its release tags. Nothing else sets one in a registry."""

from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass

from jaxbake.errors import CheckFailed, JaxbakeError
from jaxbake.oci.references import TAG
from jaxbake.oci.registry.artifacts import is_artifact_tag
from jaxbake.oci.registry.image import RemoteImage, find_remote
from jaxbake.oci.registry.repository import Repository
from jaxbake.publish.holders import Holder, holder_of
from jaxbake.publish.lineage import check_not_a_child
from jaxbake.publish.receipts import standing_of
from jaxbake.publish.signing import sign
from jaxbake.publish.standing import Standing
from jaxbake.publish.tag_writer import TagWriter
from jaxbake.publish.tags import earned_tags, is_immutable, is_release
from jaxbake.spec.envelope import is_a, named_gpus
from jaxbake.spec.labels import CELL_LABEL
from jaxbake.spec.names import CANDIDATE
from jaxbake.verify.store import gpu_failures


@dataclass(frozen=True)
class Terms:
    all_gpus: bool = False
    replace_parent: bool = False
    signing_key: str | None = None


@dataclass(frozen=True)
class TagUpdate:
    tag: str
    before: str | None  # the digest that it held, or WITHHELD
    after: str


def promote(
    repository: Repository, image: RemoteImage, terms: Terms, leave: Container[str] = ()
) -> tuple[TagUpdate, ...]:
    """Give the image its release tags, fullest first. A refusal comes before any tag moves."""
    stem, *others = _release_tags(_standing(repository, image), terms.all_gpus)
    tags = (stem, *(tag for tag in others if tag not in leave))
    holders = {tag: holder_of(repository, tag) for tag in (*tags, stem + CANDIDATE)}
    if not terms.replace_parent:
        check_not_a_child(repository, image, holders)
    moves = []
    for tag in tags:
        holder = holders[tag]
        after = holder.digest if holder and _must_stay(tag, image, holder) else image.digest
        moves.append(TagUpdate(tag, holder.digest if holder else None, after))
    copies = [it.digest for it in holders.values() if it and it.fingerprint == image.fingerprint]

    def check() -> None:
        _release_tags(_standing(repository, image, copies), terms.all_gpus)

    def may_hold(digest: str, tag: str) -> bool:
        with suppress(JaxbakeError):
            if (other := find_remote(repository, digest)) is None or CELL_LABEL not in other.labels:
                return repository.has_manifest(digest)  # the user's own, which is not ours to judge
            return tag in _release_tags(_standing(repository, other), all_gpus=False)
        return False

    if terms.signing_key:
        check()
        sign(repository, image.digest, terms.signing_key)
    moving = {move.tag: move.before for move in moves if move.after == image.digest}
    TagWriter(repository, image, stem, moving, check, may_hold).write()
    return tuple(moves)


def _standing(repository: Repository, image: RemoteImage, copies: Iterable[str] = ()) -> Standing:
    """With the failures that this machine knows of, though nobody has attested them."""
    standing = standing_of(repository, image, copies=copies)
    return standing.with_reports(gpu_failures(image.fingerprint, image.labels))


def _release_tags(standing: Standing, all_gpus: bool) -> tuple[str, ...]:
    image = standing.image
    if standing.unreadable:
        raise standing.unreadable[0]
    if failures := standing.failures:
        machines = ", and on ".join(standing.failing_machines)
        failed = (check.name for f in failures for check in f.receipt.report.with_status("failed"))
        places = " and ".join(dict.fromkeys(failure.place for failure in failures))
        raise CheckFailed(
            f"{image.reference} has failed on {machines} ({', '.join(dict.fromkeys(failed))}).",
            "Only a later pass on the same GPU type and driver clears a failure. "
            f"If the machine was at fault, delete {places}.",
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
    if all_gpus:
        passed = [run.setup.gpu for run in standing.passes]
        names = named_gpus(image.labels)
        if missing := [name for name in names if not any(is_a(gpu, name) for gpu in passed)]:
            raise CheckFailed(
                f"{image.reference} has no pass on {', '.join(missing)}, which its cell names.",
                "Attest a run on each, or leave out --all-gpus.",
            )
    return tags


def _must_stay(tag: str, image: RemoteImage, holder: Holder) -> bool:
    """Whether the tag is immutable. Raises if it is, and holds another fingerprint."""
    if holder.is_withheld or holder.fingerprint == image.fingerprint:
        return is_immutable(tag, image.fingerprint)
    if any(is_immutable(tag, each) for each in (image.fingerprint, holder.fingerprint) if each):
        raise CheckFailed(
            f"The immutable tag {image.repository}:{tag} holds another image.",
            "jaxbake never moves one. If it was pushed by mistake, delete it from the registry.",
        )
    return False
