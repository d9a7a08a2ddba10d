"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxbake.errors import BadInput
from jaxbake.matrix import Cell, Matrix, Selectors, load_matrix, select
from jaxbake.matrix.models import checked_base
from jaxbake.oci.references import check_repository
from jaxbake.places import shipped_dir
from jaxbake.runtime import names

# A field of `Selectors` -> the help of its option.
_SELECTORS = {
    "cuda": "CUDA release, such as 12.3.",
    "cudnn": "cuDNN version or prefix.",
    "jax": "JAX version or prefix.",
    "torch": "PyTorch version or prefix, or none.",
    "python": "Python version.",
    "flavor": "runtime or devel.",
    "id": "A cell's id; * matches any text.",
}

MatrixFile = Annotated[
    Path | None,
    typer.Option(
        "--matrix", metavar="FILE", help="Default: ./matrix.yaml, else the one in jaxbake."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Upgrade = Annotated[bool, typer.Option("--upgrade", help="Move pins to the newest that work.")]
Repository = Annotated[
    str | None, typer.Option("--repository", metavar="NAME", help="Instead of the matrix's own.")
]
RequireGpu = Annotated[
    bool, typer.Option("--require-gpu", help="Stop at once if containers cannot have a GPU.")
]
NoGpu = Annotated[bool, typer.Option("--no-gpu", help="Run only the checks that need no GPU.")]
RuntimeName = Annotated[
    names.RuntimeName | None,
    typer.Option(
        "--runtime",
        case_sensitive=False,
        help="What runs containers. Default: $JAXBAKE_RUNTIME, else Docker where it answers.",
    ),
]
PushedImage = Annotated[
    str, typer.Argument(metavar="REF", help="A pushed image: REPOSITORY@DIGEST or REPOSITORY:TAG.")
]
SigningKey = Annotated[
    str | None,
    typer.Option(
        "--sign", metavar="KEY", help="Sign releases with cosign. Default: $JAXBAKE_SIGNING_KEY."
    ),
]
ReplaceParent = Annotated[
    bool, typer.Option("--replace-parent", help="Let a child image take its parent's tags.")
]


def with_selectors(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the selector options, which reach it as its parameter `selectors`."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        selectors = Selectors(**{name: given.pop(name) for name in _SELECTORS})
        command(selectors=selectors, **given)

    own = [it for it in inspect.signature(command).parameters.values() if it.name != "selectors"]
    # typer makes its options from the signature.
    vars(run)["__signature__"] = inspect.Signature([*own, *map(_selector, _SELECTORS)])
    return run


def _selector(name: str) -> inspect.Parameter:
    option = typer.Option(
        f"--{name}", help=_SELECTORS[name], metavar="VALUE", rich_help_panel="Selecting cells"
    )
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=None, annotation=Annotated[str | None, option])


def open_matrix(path: Path | None) -> Matrix:
    if path is None:
        own = Path("matrix.yaml")
        path = own if own.exists() or own.is_symlink() else shipped_dir() / own
    return load_matrix(path)


def selection(path: Path | None, selectors: Selectors) -> tuple[Matrix, tuple[Cell, ...]]:
    matrix = open_matrix(path)
    return matrix, select(matrix, selectors)


def repository(matrix: Matrix, given: str | None) -> str:
    return check_repository(given, "--repository") if given else matrix.repository


def base(given: str | None) -> str | None:
    return checked_base(given, "--base") if given else None


def check_gpu_flags(require_gpu: bool, no_gpu: bool) -> None:
    if require_gpu and no_gpu:
        raise BadInput("--require-gpu and --no-gpu contradict each other.", "Give one of them.")
