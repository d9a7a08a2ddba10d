"""`jaxbake push`."""

from typing import Annotated

import typer

from jaxbake.baking import Bakery, Options, Result
from jaxbake.build import connect
from jaxbake.cli import options
from jaxbake.cli.console import print_error, say
from jaxbake.cli.progress import choose_progress
from jaxbake.cli.results import print_results
from jaxbake.errors import BadInput
from jaxbake.matrix import Selectors
from jaxbake.publish import check_pushable


def push(
    matrix_file: options.MatrixFile = None,
    base: Annotated[
        str | None, typer.Option(metavar="IMAGE", help="Push only what was built on this base.")
    ] = None,
    repository: options.Repository = None,
    as_json: options.AsJson = False,
    cuda: options.Cuda = None,
    cudnn: options.Cudnn = None,
    jax: options.Jax = None,
    torch: options.Torch = None,
    python: options.Python = None,
    flavor: options.Flavor = None,
    cell_id: options.CellId = None,
) -> None:
    """Push the tags that built images have earned. Cells that are not built are left out."""
    selectors = Selectors(cuda, cudnn, jax, torch, python, flavor, cell_id)
    matrix, cells = options.selection(matrix_file, selectors)
    chosen = Options(options.repository(matrix, repository), options.base(base))
    check_pushable(chosen.repository)
    bakery = Bakery(connect(), matrix, chosen, choose_progress())

    results: list[Result] = []
    for cell in cells:
        for result in bakery.push_built(cell):
            results.append(result)
            if result.error:
                print_error(result.error, cell.id)
    unbuilt = [cell.id for cell in cells if all(result.id != cell.id for result in results)]
    if not results:
        on_base = f" on the base {chosen.base}" if chosen.base else ""
        raise BadInput(
            f"Nothing to push: no image is built{on_base} from the lock of {', '.join(unbuilt)}.",
            "Run `jaxbake build` (or `make build`) with the same selectors first.",
        )
    if unbuilt:
        say(f"Not built, so not pushed: {', '.join(unbuilt)}", stderr=True)
    print_results(results, as_json)
    raise typer.Exit(max(result.exit_code for result in results))
