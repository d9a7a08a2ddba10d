"""`jaxbake push`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from jaxbake.cli import options
from jaxbake.cli.console import print_error, say
from jaxbake.cli.last_build import nothing_built
from jaxbake.cli.progress import choose_progress
from jaxbake.cli.results import print_results
from jaxbake.errors import BadInput
from jaxbake.matrix import Cell, Matrix, Selectors
from jaxbake.matrix.flags import CellFlags
from jaxbake.oci.references import check_pushable, check_reference, check_repository
from jaxbake.pipeline.last_builds import BuiltCell, builds_from_elsewhere, last_builds
from jaxbake.pipeline.pushing import push_cell, push_child
from jaxbake.pipeline.results import Result
from jaxbake.publish.promotion import Terms
from jaxbake.publish.push import Publisher
from jaxbake.publish.signing import signing_key
from jaxbake.runtime.choice import chosen_runtime, open_runtime


@options.with_build_selectors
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
    base, wanted = options.base(base), chosen_runtime(runtime_name)

    def pushed(matrix: Matrix, cells: Sequence[Cell], runtime: str | None) -> list[Result]:
        publisher = _publisher(options.pushable(matrix, repository), terms, runtime)
        return _push_cells(publisher, matrix, cells, base)

    here = [] if matrix_file else list(last_builds(selectors, wanted))
    is_last = bool(here) and here[0].matrix.is_standalone and not options.has_own_matrix()
    try:
        # The matrix's cells come first, so that no experiment goes out with a release.
        if isinstance(selectors, CellFlags) or is_last:
            raise nothing_built(selectors, wanted)
        matrix, cells = options.selection(matrix_file, selectors)
        built_in = next((it.runtime for it in here if it.matrix.path == matrix.path), wanted)
        results = pushed(matrix, cells, built_in)
    except BadInput:
        elsewhere = [] if matrix_file else list(builds_from_elsewhere(selectors, wanted))
        if not (builds := _standalone(here, selectors) or _standalone(elsewhere, selectors)):
            raise
        results = [each for it in builds for each in pushed(it.matrix, [it.cell], it.runtime)]
    others = {it.cell.id for it in here if it.matrix.is_standalone} - {it.id for it in results}
    if others:
        say(f"Built outside the matrix; --id pushes it: {', '.join(sorted(others))}", stderr=True)
    print_results(results, as_json)
    raise typer.Exit(max(result.exit_code for result in results))


def _standalone(builds: list[BuiltCell], selectors: Selectors) -> list[BuiltCell]:
    """The last one, or with selectors the last for each id and hardware. The newest goes last."""
    own = [it for it in builds if it.matrix.is_standalone]
    if selectors == Selectors():
        return own[:1]
    last = {(it.cell.id, it.cell.gpus, it.cell.driver): it for it in reversed(own)}
    return [it for it in reversed(own) if any(it is each for each in last.values())]


def _push_cells(
    publisher: Publisher, matrix: Matrix, cells: Sequence[Cell], base: str | None
) -> list[Result]:
    results: list[Result] = []
    for cell in cells:
        for result in push_cell(publisher, matrix, cell, base):
            results.append(result)
            if result.error:
                print_error(result.error, cell.id)
    unbuilt = [cell.id for cell in cells if all(result.id != cell.id for result in results)]
    if not results:
        on_base = f" on the base {base}" if base else ""
        same = "flags" if matrix.is_standalone else "selectors"
        raise BadInput(
            f"Nothing to push: no image is built{on_base} from the lock of {', '.join(unbuilt)}.",
            f"Run `jaxbake build` (or `make build`) with the same {same} and runtime first.",
        )
    if unbuilt:
        say(f"Not built, so not pushed: {', '.join(unbuilt)}", stderr=True)
    return results


def _publisher(repository: str, terms: Terms, runtime_name: str | None) -> Publisher:
    check_pushable(repository)
    progress = choose_progress()
    return Publisher(open_runtime(progress, runtime_name), repository, terms, progress)
