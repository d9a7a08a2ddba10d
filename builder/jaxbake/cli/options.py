"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from jaxbake.errors import BadInput
from jaxbake.matrix import BOOTSTRAP, Cell, Matrix, Selectors, load_matrix, select
from jaxbake.oci.references import check_reference, check_repository
from jaxbake.places import shipped_dir


def _selector(name: str, text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        name, help=text, metavar="VALUE", rich_help_panel="Selecting cells"
    )
    return option


MatrixFile = Annotated[
    Path | None,
    typer.Option(
        "--matrix", metavar="FILE", help="Default: ./matrix.yaml, else the one in jaxbake."
    ),
]
Cuda = Annotated[str | None, _selector("--cuda", "CUDA release, such as 12.3.")]
Cudnn = Annotated[str | None, _selector("--cudnn", "cuDNN version or prefix.")]
Jax = Annotated[str | None, _selector("--jax", "JAX version or prefix.")]
Torch = Annotated[str | None, _selector("--torch", "PyTorch version or prefix, or none.")]
Python = Annotated[str | None, _selector("--python", "Python version.")]
Flavor = Annotated[str | None, _selector("--flavor", "runtime or devel.")]
CellId = Annotated[str | None, _selector("--id", "A cell's id; * matches any text.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Upgrade = Annotated[bool, typer.Option("--upgrade", help="Move pins to the newest that work.")]
Repository = Annotated[
    str | None, typer.Option("--repository", metavar="NAME", help="Instead of the matrix's own.")
]
RequireGpu = Annotated[
    bool, typer.Option("--require-gpu", help="Stop at once if containers cannot have a GPU.")
]
NoGpu = Annotated[bool, typer.Option("--no-gpu", help="Run only the checks that need no GPU.")]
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
    if given and given.lower() == BOOTSTRAP:
        return BOOTSTRAP
    return check_reference(given, "--base") if given else None


def check_gpu_flags(require_gpu: bool, no_gpu: bool) -> None:
    if require_gpu and no_gpu:
        raise BadInput("--require-gpu and --no-gpu contradict each other.", "Give one of them.")
