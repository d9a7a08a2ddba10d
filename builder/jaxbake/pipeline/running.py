"""What `run` starts, and with what."""

import getpass
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from jaxbake.assemble.records import built_images, last_built
from jaxbake.errors import BadInput, CheckFailed
from jaxbake.matrix import Cell, Matrix
from jaxbake.progress import Progress
from jaxbake.render.store import is_fresh, stored_locks
from jaxbake.runtime.model import Launch, Runtime, StoredImage
from jaxbake.spec.paths import OWN_FOLDER, PREFIX
from jaxbake.verify.store import standing_report

# A scheduler names a job's GPUs in the first two. Any other variable of the host could do harm.
_PASSED_ON = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "TERM")
_OF_THE_IMAGE = (
    PREFIX,
    OWN_FOLDER,
    "/usr/bin",
    "/usr/lib",
    "/bin",
    "/lib",
    "/etc",
    "/proc",
    "/dev",
)


def newest_build(
    runtime: Runtime, matrix: Matrix, cells: Sequence[Cell], progress: Progress
) -> StoredImage:
    """Of these cells, the one that was built last."""
    locks = stored_locks(matrix, cells)
    locked = [cell for cell in cells if cell.id in locks]
    for cell in sorted(locked, key=lambda cell: -last_built(locks[cell.id])):
        for _, image in built_images(runtime.store, locks[cell.id]):
            report = standing_report(image.fingerprint)
            if report is None or report.earned_level == "failed":
                raise CheckFailed(
                    f"The last build of {cell.id} has not passed its checks.",
                    f"Build it again. `jaxbake run --image {image.id[7:19]}` starts it as it is.",
                )
            if not is_fresh(locks[cell.id], cell):
                progress.warn(f"The matrix has changed since {cell.id} was built.")
            elif len(cells) > 1:
                progress.note(f"Running {cell.id}, which was built last.")
            return image
    which = cells[0].id if len(cells) == 1 else "any of the selected cells"
    raise BadInput(
        f"Nothing to run: the {runtime.name} runtime has no build of {which}.",
        "Run `jaxbake build` with the same selectors and --runtime first.",
    )


def run_image(
    runtime: Runtime,
    image: StoredImage,
    command: Sequence[str],
    variables: Mapping[str, str],
    use_gpu: bool,
    progress: Progress,
) -> int:
    folder = Path.cwd()
    if any(Path(own).is_relative_to(folder) for own in _OF_THE_IMAGE):
        raise BadInput(
            f"The current folder, {folder}, would hide the image's own.", "Run it from another."
        )
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    with suppress(OSError, KeyError):  # the image has no entry for this user, and torch asks
        environment["USER"] = getpass.getuser()
    try:
        gpu = runtime.find_gpu(image) if use_gpu else None
        if gpu is None:
            environment["JAX_PLATFORMS"] = "cpu"
            if use_gpu:
                progress.warn("This runs on the CPU: containers have no GPU here.")
        return runtime.launch(image, Launch(command, folder, {**environment, **variables}, gpu))
    finally:
        runtime.clean_up()
