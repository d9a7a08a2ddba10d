import pytest

from jaxbake.errors import BadInput
from jaxbake.matrix import Selectors, select

MATRIX = """\
defaults: {python: 3.12}
exclude:
  - {cuda: 13.0, torch: auto}
images:
  - {cuda: 12.1, cudnn: "<9.11", jax: 0.4.28, python: 3.10}
  - {cuda: 12.10, jax: 0.6.2, torch: [none, 2.8.0]}
  - {cuda: 13.0, jax: 0.60, torch: [none, auto], flavor: devel}
"""


@pytest.mark.parametrize(
    ("selectors", "positions"),
    [
        (Selectors(), [0, 1, 2, 3]),
        (Selectors(cuda="", torch=" ", id=""), [0, 1, 2, 3]),
        (Selectors(cuda="12.1"), [0]),
        (Selectors(cuda="12.1.1"), [0]),
        (Selectors(cuda="CUDA12.10"), [1, 2]),
        (Selectors(cuda="12"), [0, 1, 2]),
        (Selectors(jax="v0.6.2"), [1, 2]),
        (Selectors(jax="0.6"), [1, 2]),
        (Selectors(jax="0.6", torch="none"), [1]),
        (Selectors(torch="2.8"), [2]),
        (Selectors(python="py3.10"), [0]),
        (Selectors(cudnn="< 9.11"), [0]),
        (Selectors(cudnn="auto"), [1, 2, 3]),
        (Selectors(flavor="Devel"), [3]),
        (Selectors(id="cuda12.10-jax0.6.2-py3.12"), [1]),
        (Selectors(id="images/cuda12.10-jax0.6.2-py3.12/"), [1]),
        (Selectors(id="*-TORCH*"), [2]),
        (Selectors(id="cuda12.*", python="3.12"), [1, 2]),
    ],
)
def test_selection(load, selectors, positions):
    matrix = load(MATRIX)
    assert select(matrix, selectors) == tuple(matrix.cells[position] for position in positions)


@pytest.mark.parametrize(
    ("selectors", "expected"),
    [
        (Selectors(cuda="12.6"), "The choices for cuda are: 12.1, 12.10, 13.0."),
        (Selectors(python="3.1"), "The choices for python are: 3.10, 3.12."),
        (Selectors(cuda="12.1", jax="0.6"), "With cuda 12.1, the choices for jax are: 0.4.28."),
        (Selectors(cuda="13.0", torch="auto"), "The exclude on line 3 removes"),
        (Selectors(id="cuda12.10-jax0.6.2"), "Did you mean 'cuda12.10-jax0.6.2-py3.12'?"),
        (Selectors(id="cuda13*", python="3.10"), "The choices for python are: 3.12."),
        (Selectors(id="["), "no cell has the id"),
        (Selectors(cuda="twelve"), "--cuda: 'twelve' is not a CUDA release"),
        (Selectors(flavor="dev"), "Did you mean 'devel'?"),
    ],
)
def test_no_match(load, selectors, expected):
    matrix = load(MATRIX)
    with pytest.raises(BadInput) as caught:
        select(matrix, selectors)
    assert expected in str(caught.value)


@pytest.mark.parametrize("indent", ["", "  ", "    "])
@pytest.mark.parametrize(
    "selectors",
    [
        Selectors(cuda="12.6"),
        Selectors(cuda="cuda12.6.3", cudnn=">=9.8,<9.11", torch="no", flavor="devel"),
        Selectors(cuda="14"),
        Selectors(cuda="13", python="3.10"),
        Selectors(jax="0.7"),
    ],
)
def test_the_entry_to_add_works_when_pasted(load, selectors, indent):
    text = MATRIX.replace("  - ", f"{indent}- ")
    with pytest.raises(BadInput, match="To add it") as caught:
        select(load(text), selectors)
    grown = load(text + str(caught.value).splitlines()[-1])
    assert select(grown, selectors) == grown.cells[-1:]
