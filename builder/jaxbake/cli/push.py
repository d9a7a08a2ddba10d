"""`jaxbake push`."""

from typing import Annotated

import typer

from jaxbake.cli import options
from jaxbake.cli.console import print_error, say
from jaxbake.cli.progress import choose_progress
from jaxbake.cli.results import print_results
from jaxbake.errors import BadInput
from jaxbake.matrix import Selectors
from jaxbake.oci.references import check_pushable, check_reference, check_repository
from jaxbake.pipeline.pushing import push_cell, push_child
from jaxbake.pipeline.results import Result
from jaxbake.publish.promotion import Terms
from jaxbake.publish.push import Publisher
from jaxbake.publish.signing import signing_key
from jaxbake.runtime.choice import open_runtime


@options.with_selectors
def push(
    selectors: Selectors,
    image: Annotated[
        str | None,
        typer.Argument(
            metavar="[IMAGE]", help="A verified child image, in place of the matrix's cells."
        ),
    ] = None,
    matrix_file: options.MatrixFile = None,
    base: Annotated[
        str | None, typer.Option(metavar="IMAGE", help="Push only what was built on this base.")
    ] = None,
    repository: options.Repository = None,
    sign: options.SigningKey = None,
    replace_parent: options.ReplaceParent = False,
    runtime_name: options.RuntimeName = None,
    as_json: options.AsJson = False,
) -> None:
    """Push the tags that built images have earned. Cells that are not built are left out."""
    terms = Terms(replace_parent=replace_parent, signing_key=signing_key(sign))
    if image:
        if not repository or base or selectors != Selectors():
            raise BadInput(
                "With IMAGE, push takes --repository, and neither --base nor selectors.",
                "Name a repository of the child's own: it gets the same tags as its parent.",
            )
        repository = check_repository(repository, "--repository")
        reference = check_reference(image, "IMAGE")
        print_results([push_child(_publisher(repository, terms, runtime_name), reference)], as_json)
        return
    matrix, cells = options.selection(matrix_file, selectors)
    repository, base = options.repository(matrix, repository), options.base(base)
    publisher = _publisher(repository, terms, runtime_name)

    results: list[Result] = []
    for cell in cells:
        for result in push_cell(publisher, matrix, cell, base):
            results.append(result)
            if result.error:
                print_error(result.error, cell.id)
    unbuilt = [cell.id for cell in cells if all(result.id != cell.id for result in results)]
    if not results:
        on_base = f" on the base {base}" if base else ""
        raise BadInput(
            f"Nothing to push: no image is built{on_base} from the lock of {', '.join(unbuilt)}.",
            "Run `jaxbake build` (or `make build`) with the same selectors and runtime first.",
        )
    if unbuilt:
        say(f"Not built, so not pushed: {', '.join(unbuilt)}", stderr=True)
    print_results(results, as_json)
    raise typer.Exit(max(result.exit_code for result in results))


def _publisher(repository: str, terms: Terms, runtime_name: str | None) -> Publisher:
    check_pushable(repository)
    progress = choose_progress()
    return Publisher(open_runtime(progress, runtime_name), repository, terms, progress)
