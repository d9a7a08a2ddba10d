"""The way from a lock to tags and a registry: what `build` and `push` do for each cell."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import docker

from jaxbake.assemble.base.choice import BaseImage, obtain_base
from jaxbake.assemble.builder import BuildOrder, Engine, build_image
from jaxbake.assemble.records import built_images
from jaxbake.errors import CheckFailed, JaxbakeError, from_os_error
from jaxbake.lock.model import Lock
from jaxbake.matrix import Cell, Matrix
from jaxbake.oci.export import Output, export_images
from jaxbake.oci.layout import Named
from jaxbake.pipeline.locking import pin_bases, plan_matrix, write_lock
from jaxbake.progress import Progress
from jaxbake.publish.promotion import Terms
from jaxbake.publish.push import Publisher
from jaxbake.publish.tags import apply_tags, earned_tags, withdraw_tags
from jaxbake.render.cell_files import base_reference
from jaxbake.render.store import is_fresh, stored_locks
from jaxbake.resolve.plan import Plan
from jaxbake.runtime.docker.gpu import GpuAccess, find_gpu_access, no_gpu_trouble
from jaxbake.runtime.docker.saving import oci_image
from jaxbake.runtime.docker.store import Image
from jaxbake.spec.names import alias_of
from jaxbake.verify.report import Report
from jaxbake.verify.runner import verify_image
from jaxbake.verify.store import standing_report


@dataclass(frozen=True)
class Options:
    repository: str
    base: str | None = None
    require_gpu: bool = False
    use_gpu: bool = True
    push: bool = False
    terms: Terms = Terms()  # noqa: RUF009 (frozen)
    engine: Engine = Engine.LAYERS
    exports: bool = False


@dataclass
class Result:
    """How far one cell got."""

    id: str
    image: Image | None = None
    report: Report | None = None
    tags: tuple[str, ...] = ()
    digest: str | None = None
    error: JaxbakeError | None = None
    refusal: Plan | None = None

    @property
    def level(self) -> str:
        return self.report.earned_level if self.report else "failed"

    @property
    def exit_code(self) -> int:
        return self.error.exit_code if self.error else int(self.level == "failed")


class Bakery:
    """One run over some cells, which share its daemon, its bases and its GPU."""

    def __init__(
        self, client: docker.DockerClient, matrix: Matrix, options: Options, progress: Progress
    ) -> None:
        self.client, self.matrix, self.options, self.progress = client, matrix, options, progress
        self.publisher = Publisher(client, options.repository, options.terms, progress)
        self.gpu: GpuAccess | None = None
        self._has_looked_for_gpu = not options.use_gpu
        self._bases: dict[tuple[str, bool], BaseImage] = {}

    def bake(self, cell: Cell) -> Result:
        """Lock, build, verify, tag, perhaps push. Raises only for the GPU, which cells share."""
        result = Result(cell.id)
        with _recording_failure(result):
            [plan] = pin_bases(self.matrix, plan_matrix(self.matrix, [cell]))
            if (lock := plan.lock) is None:
                return Result(cell.id, refusal=plan, error=CheckFailed("The cell was refused."))
            if write_lock(self.matrix, lock):
                self.progress.note(f"Wrote {self.matrix.images_dir / cell.id}.")
                for finding in plan.findings:  # some never come again from the fresh lock
                    self.progress.warn(f"[{finding.rule}] {finding.message}")
            asked = self.options.base or base_reference(lock.base)
            base = self._base(asked, lock)
        if result.error or lock is None:
            return result
        self._look_for_gpu(base)
        with _recording_failure(result):
            alias = alias_of(cell, self.matrix.cells)
            needs_blobs = self.options.push or self.options.exports
            order = BuildOrder(cell, lock, asked, base, alias, self.options.engine, needs_blobs)
            result.image = image = build_image(self.client, order, self.progress)
            before = earned_tags(image, standing := standing_report(image.fingerprint))
            if standing and not self._could_add_to(standing):
                self.progress.note("Its report stands; `jaxbake verify` repeats the checks.")
            else:
                verify_image(self.client, image, self.gpu, self.progress)
            result.report = standing_report(image.fingerprint)
            tags = earned_tags(image, result.report)
            result.tags = apply_tags(self.client, image, self.options.repository, tags)
            withdraw_tags(self.client, image, set(before) - set(tags))
            if self.options.push and tags:
                result.digest = self.publisher.push(image, result.report).digest
            elif self.options.push:
                self.publisher.record_failure(image, result.report)
        return result

    def export(self, results: Sequence[Result], outputs: Sequence[Output]) -> None:
        """Write the images that have earned tags, under those tags."""
        images = [
            Named(oci_image(self.client, result.image, self.progress), result.tags)
            for result in results
            if outputs and result.image and result.tags
        ]
        for output in outputs:
            if images:
                export_images(images, output, self.progress)
            else:
                self.progress.warn(f"No image has earned a tag, so {output} was not written.")

    def push_built(self, cell: Cell) -> list[Result]:
        """Push the builds of the cell's lock. Where two have earned one tag, the newer keeps it."""
        lock = stored_locks(self.matrix, [cell]).get(cell.id)
        if lock is None or not is_fresh(lock, cell):
            return []
        results: list[Result] = []
        taken: set[str] = set()
        for record, image in built_images(self.client, lock):
            if self.options.base not in (None, record.base):
                continue
            result = Result(lock.id, image)
            with _recording_failure(result):
                result.report = standing_report(image.fingerprint)
                earned = earned_tags(image, result.report)
                if earned and earned[0] in taken:
                    continue
                leave, taken = taken, taken | set(earned)
                pushed = self.publisher.push(image, result.report, leave)
                result.digest, result.tags = pushed.digest, pushed.tags
            results.append(result)
        return results

    def _could_add_to(self, standing: Report) -> bool:
        """A failure may have been the machine's, and whoever requires a GPU means this one."""
        enough = ("verified",) if self.gpu else ("verified", "inspected")
        return self.options.require_gpu or standing.earned_level not in enough

    def _base(self, reference: str, lock: Lock) -> BaseImage:
        # A bootstrap base has no CUDA libraries to provide.
        may_fall_back = lock.libraries == "wheels" and not (
            self.options.push or self.options.require_gpu
        )
        key = (reference, may_fall_back)
        if key not in self._bases:
            self._bases[key] = obtain_base(self.client, reference, may_fall_back, self.progress)
        return self._bases[key]

    def _look_for_gpu(self, base: BaseImage) -> None:
        if not self._has_looked_for_gpu:
            self.gpu = find_gpu_access(self.client, base.image.id)
            self._has_looked_for_gpu = True
        if self.options.require_gpu and self.gpu is None:
            raise no_gpu_trouble()


@contextmanager
def _recording_failure(result: Result) -> Iterator[None]:
    """One cell's failure does not stop the others."""
    try:
        yield
    except JaxbakeError as error:
        result.error = error
    except OSError as error:
        result.error = from_os_error(error)
