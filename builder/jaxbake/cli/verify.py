"""`jaxbake verify`."""

from typing import Annotated

import typer

from jaxbake.cli import options
from jaxbake.cli.console import print_json
from jaxbake.cli.progress import choose_progress
from jaxbake.cli.results import print_report
from jaxbake.oci.references import check_reference
from jaxbake.platforms import AMD64
from jaxbake.runtime.choice import open_runtime
from jaxbake.runtime.errors import no_gpu_trouble
from jaxbake.verify.runner import verify_image


def verify(
    reference: Annotated[
        str, typer.Argument(metavar="IMAGE", help="An image of jaxbake's, or a child of one.")
    ],
    require_gpu: options.RequireGpu = False,
    no_gpu: options.NoGpu = False,
    as_json: options.AsJson = False,
) -> None:
    """Run the checks in an image and store the report."""
    options.check_gpu_flags(require_gpu, no_gpu)
    check_reference(reference, "IMAGE")
    runtime = open_runtime(progress := choose_progress())
    image = runtime.store.pull(reference, AMD64)
    gpu = None if no_gpu else runtime.find_gpu(image)
    if require_gpu and gpu is None:
        raise no_gpu_trouble()
    report = verify_image(runtime, image, gpu, progress)
    if as_json:
        print_json(report.model_dump(mode="json"))
    else:
        print_report(report)
    raise typer.Exit(int(report.level == "failed"))
