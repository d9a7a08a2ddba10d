"""`cuda: auto` in a matrix: when it is the default, and how it is named and selected."""

import pytest

from jaxbake.errors import BadInput
from jaxbake.matrix import Selectors, load_matrix, select
from jaxbake.spec.names import alias_of


@pytest.fixture
def matrix_of(tmp_path):
    def load(text):
        (tmp_path / "matrix.yaml").write_text(text)
        return load_matrix(tmp_path / "matrix.yaml")

    return load


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("images: [{gpus: H100}]", ["cudaauto"]),
        ("images: [{project: repo, name: lab}]", ["cudaauto-lab"]),
        ("images: [{cuda: Auto, jax: 0.6.2}]", ["cudaauto-jax0.6.2"]),
        ("images: [{cuda: [auto, '12.8']}]", ["cudaauto", "cuda12.8"]),
        ("defaults: {gpus: V100}\nimages: [{python: '3.12'}]", ["cudaauto-py3.12"]),
        ("defaults: {cuda: '12.8'}\nimages: [{gpus: V100}]", ["cuda12.8"]),
        ("images: [{cuda: [auto, '12.8']}]\nexclude: [{cuda: auto}]", ["cuda12.8"]),
    ],
)
def test_ids(matrix_of, text, ids):
    assert [cell.id for cell in matrix_of(text).cells] == ids


def test_an_entry_with_nothing_to_choose_by_needs_a_release(matrix_of):
    with pytest.raises(BadInput, match=r"(?s)has no `cuda`.*`gpus` or `project`"):
        matrix_of("defaults: {gpus: V100}\nimages: [{gpus: []}]")


def test_selectors_and_aliases_go_by_the_entry(matrix_of):
    matrix = matrix_of("images: [{gpus: H100}, {cuda: '12.8'}]")
    auto, named = matrix.cells
    assert select(matrix, Selectors(cuda="auto")) == (auto,)
    assert select(matrix, Selectors(cuda="12")) == (named,)
    assert [alias_of(cell, matrix.cells) for cell in matrix.cells] == ["cudaauto", "cuda12.8"]
