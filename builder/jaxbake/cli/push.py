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
from jaxbake.pipeline.baking import Bakery, Options, Result
from jaxbake.publish.promotion import Terms
from jaxbake.publish.push import Publisher
from jaxbake.publish.signing import signing_key
from jaxbake.runtime.docker.daemon import connect
from jaxbake.runtime.docker.store import find_image
from jaxbake.spec.settings import CELL_LABEL
from jaxbake.verify.store import standing_report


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
        print_results([_push_child(check_reference(image, "IMAGE"), repository, terms)], as_json)
        return
    matrix, cells = options.selection(matrix_file, selectors)
    chosen = Options(options.repository(matrix, repository), options.base(base), terms=terms)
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


def _push_child(reference: str, repository: str, terms: Terms) -> Result:
    check_pushable(repository)
    client = connect()
    image = find_image(client, reference)
    if image is None or CELL_LABEL not in image.labels:
        raise BadInput(
            f"Docker has no image {reference} that comes from one of jaxbake's.",
            "Build it FROM such an image, then run `jaxbake verify` on it.",
        )
    report = standing_report(image.fingerprint)
    publisher = Publisher(client, repository, terms, choose_progress(), own_builds=False)
    pushed = publisher.push(image, report)
    return Result(image.labels[CELL_LABEL], image, report, pushed.tags, pushed.digest)
