"""Receipts: GPU reports stored in the registry, and an image's passes and failures by them."""

import json
import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ValidationError

from jaxbake.compat import Gpu
from jaxbake.errors import BadInput, CheckFailed
from jaxbake.oci.references import DIGEST, Reference
from jaxbake.oci.registry.artifacts import RECEIPT_PREFIX, attach, referrers
from jaxbake.oci.registry.documents import Manifest
from jaxbake.oci.registry.image import RemoteImage, image_of
from jaxbake.oci.registry.repository import Repository
from jaxbake.publish.tags import short_fingerprint
from jaxbake.spec.envelope import gpu_type
from jaxbake.spec.labels import CELL_LABEL
from jaxbake.threads import side_by_side
from jaxbake.verify.evidence import has_passed
from jaxbake.verify.report import Report, compatibility_library, driver_in_words

RECEIPT_TYPE = "application/vnd.jaxbake.receipt+json"


class Receipt(BaseModel, frozen=True):
    version: Literal[1] = 1
    subject: str  # the image's digest
    attested: AwareDatetime
    report: Report


class UnreadableReceipt(CheckFailed):
    """A damaged receipt. It may record a failure, so it blocks a release."""


@dataclass(frozen=True)
class Run:
    """A receipt's verdict on one type of GPU."""

    gpu: Gpu
    passed: bool
    receipt: Receipt

    @property
    def driver(self) -> str | None:
        return self.receipt.report.driver

    @property
    def driver_library(self) -> str | None:
        return self.receipt.report.driver_library

    @property
    def setup(self) -> tuple[Gpu, str | None, str | None]:
        """A run through a compatibility library says nothing of the kernel's driver alone."""
        return self.gpu, self.driver, compatibility_library(self.driver, self.driver_library)

    @property
    def time(self) -> datetime:
        """When it ran, but no later than it was attested, in case the machine's clock is ahead."""
        attested = self.receipt.attested
        return min(self.receipt.report.finished or attested, attested)

    @property
    def machine(self) -> str:
        return f"{self.gpu.name} with driver {driver_in_words(self.driver, self.driver_library)}"

    def clears(self, failure: "Run") -> bool:
        return (
            self.passed
            and self.setup == failure.setup
            and self.receipt.attested > failure.receipt.attested
            and self.time >= failure.time
        )


@dataclass(frozen=True)
class Standing:
    """An image's runs. A pass counts for its digest, a failure for all with its fingerprint."""

    digest: str
    runs: tuple[Run, ...]  # oldest first

    @property
    def passes(self) -> list[Run]:
        return [run for run in self.runs if run.passed and run.receipt.subject == self.digest]

    @property
    def failures(self) -> list[Run]:
        """The failed runs that no later pass has cleared."""
        failed = [run for run in self.runs if not run.passed]
        return [run for run in failed if not any(other.clears(run) for other in self.runs)]

    @property
    def failing_machines(self) -> list[str]:
        return list(dict.fromkeys(run.machine for run in self.failures))

    @property
    def report(self) -> Report | None:
        """The newest passing report, from which the image's tags are made."""
        return self.passes[-1].receipt.report if self.passes else None


def get_remote(repository: Repository, reference: str) -> RemoteImage:
    """The image that a user named, which must come from jaxbake or from one of its images."""
    tag, digest = (None, reference) if DIGEST.fullmatch(reference) else (reference, None)
    name = Reference(repository.full_name, tag, digest)
    manifest = repository.manifest(reference)
    if manifest is None:
        raise BadInput(
            f"The registry has no {name}.", "Check the name, or `jaxbake push` the image first."
        )
    image = image_of(repository, manifest)
    if image is None or CELL_LABEL not in image.labels:
        raise BadInput(
            f"{name} was not built by jaxbake, nor from such an image.",
            "Name one that `jaxbake push` printed, or a child of one, for one platform alone.",
        )
    return image


def standing_of(
    repository: Repository, image: RemoteImage, tags: Iterable[str] | None = None
) -> Standing:
    """Read the image's receipts and check each again, since anyone who may push can write one."""
    listed = repository.tags() if tags is None else tags
    own_tags = [tag for tag in listed if tag.startswith(_tag_prefix(image))]
    manifests = {m.digest: m for m in side_by_side(repository.manifest, own_tags) if m}
    # A registry's clean-up may have removed a receipt's tag and kept the receipt.
    for entry in referrers(repository, image.digest, RECEIPT_TYPE):
        if entry.digest not in manifests and (manifest := repository.manifest(entry.digest)):
            manifests[entry.digest] = manifest
    receipts = side_by_side(lambda each: _read(repository, each), list(manifests.values()))
    runs: list[Run] = []
    for receipt in sorted(filter(None, receipts), key=lambda receipt: receipt.attested):
        with suppress(CheckFailed):
            runs += _runs(receipt, image)
    return Standing(image.digest, tuple(runs))


def attest(
    repository: Repository, image: RemoteImage, report: Report, again: bool = True
) -> tuple[Standing, bool]:
    """Store the report as a receipt. Returns the new standing, and whether it was stored.

    It is not stored if it is already the newest receipt for its GPU and driver or, without
    `again`, if it is any of the image's receipts.
    """
    passed = has_passed(report, image.fingerprint, image.labels)
    before = standing_of(repository, image)
    newest = {run.setup: run for run in before.runs}.values()
    own = [run for run in (newest if again else before.runs) if run.receipt.subject == image.digest]
    if report.model_dump(mode="json") in (it.receipt.report.model_dump(mode="json") for it in own):
        return before, False
    # Receipts keep their order even if this machine's clock is behind another's.
    earliest = [run.receipt.attested + timedelta(microseconds=1) for run in before.runs]
    receipt = Receipt(
        subject=image.digest, attested=max([datetime.now(UTC), *earliest]), report=report
    )
    annotations = {
        "org.opencontainers.image.created": receipt.attested.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "jaxbake.verdict": "passed" if passed else "failed",  # for people: nothing reads it
    }
    tag = _tag_prefix(image) + secrets.token_hex(8)
    content = receipt.model_dump_json().encode()
    attach(repository, image.manifest, RECEIPT_TYPE, content, tag, annotations)
    return Standing(image.digest, (*before.runs, *_runs(receipt, image))), True


def _tag_prefix(image: RemoteImage) -> str:
    return f"{RECEIPT_PREFIX}{short_fingerprint(image.fingerprint)}-"


def _runs(receipt: Receipt, image: RemoteImage) -> Sequence[Run]:
    passed = has_passed(receipt.report, image.fingerprint, image.labels)
    types = [gpu_type(gpu.name, gpu.compute_capability) for gpu in receipt.report.gpus]
    return [Run(gpu, passed, receipt) for gpu in dict.fromkeys(types)]


def _read(repository: Repository, manifest: Manifest) -> Receipt | None:
    contents = manifest.contents
    if contents.artifact_type != RECEIPT_TYPE:
        return None
    content = repository.document(contents.layers[0]) if contents.layers else b""
    way_out = "Delete it from the registry, and attest its report again."
    with suppress(ValidationError):
        receipt = Receipt.model_validate_json(content)
        if contents.subject and contents.subject.digest == receipt.subject:
            return receipt
    with suppress(ValueError, TypeError, KeyError):
        if json.loads(content)["version"] > 1:
            way_out = "A newer jaxbake wrote it: upgrade this one."
    raise UnreadableReceipt(
        f"The receipt {repository.full_name}@{manifest.digest} cannot be read, "
        "and may hold a failure.",
        way_out,
    )
