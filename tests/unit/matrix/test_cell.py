from dataclasses import replace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from jaxbake.compat import gpu_names
from jaxbake.errors import BadInput
from jaxbake.matrix import Cell, format_entry, load_matrix, specifier
from support.entries import cell_from_entry

RELEASE = st.lists(st.integers(0, 20).map(str), min_size=1, max_size=3).map(".".join)
CLAUSE = st.tuples(st.sampled_from(["<", "<=", ">", ">=", "!=", "~="]), RELEASE).map("".join)
SHORT_RANGE = st.lists(CLAUSE, min_size=1, max_size=2).map(",".join)
VERSION = st.just("auto") | RELEASE


def some(*values):
    return st.lists(st.sampled_from(values), max_size=3)


ENTRIES = st.fixed_dictionaries(
    {"cuda": st.sampled_from(["11.8", "12.1", "12.10", "13.0"])},
    optional={
        "cudnn": VERSION | SHORT_RANGE,
        "jax": VERSION | CLAUSE,
        "python": VERSION,
        "torch": VERSION | st.none(),
        "flavor": st.sampled_from(["runtime", "devel"]),
        "gpus": some(*gpu_names(), "sm_70", "RTX 4070 Ti"),
        "driver": st.sampled_from([None, "535", "535.10", "470.57.02"]),
        "base": st.sampled_from([None, "bootstrap", "localhost:5000/a:1.10"]),
        "os": st.sampled_from([None, "ubuntu24.04"]),
        "libraries": st.sampled_from(["wheels", "system"]),
        "torch_mode": st.sampled_from(["shared", "separate", "cpu"]),
        "packages": some("flax[a,b]>=1,<2", "x; os_name == 'posix'", "dir/r #1.txt", "y"),
        "apt": some("g++", "git=1:2.3"),
        "project": st.sampled_from([None, "é, a: b/uv.lock"]),
        "indexes": some("https://example.org/simple", "https://u:${T}@example.org/"),
        "find_links": some("wheels", "./none", "http://[::1]:80/a?b=c"),
        "name": st.sampled_from([None, "1.10", "on", "0x10", "1e3", "2024-01-01", "Team_a"]),
    },
)


@given(entry=ENTRIES, defaults=st.just({}) | ENTRIES, other=ENTRIES)
def test_an_entry_pastes_back_whatever_the_defaults(tmp_path_factory, entry, defaults, other):
    path = tmp_path_factory.getbasetemp() / "pasted.yaml"

    def pasted(entry):
        path.write_text(
            f"defaults: {format_entry(defaults)}\nimages:\n  - {format_entry(entry)}\n", "utf-8"
        )
        (cell,) = load_matrix(path).cells
        return cell

    # As the search for the nearest cell does: change a cell of the matrix, and offer its entry.
    wanted = replace(cell_from_entry(entry, path.parent), inherited=pasted(other).inherited)
    assert pasted(wanted.entry()) == wanted
    assert cell_from_entry(replace(wanted, inherited=()).entry(), path.parent) == wanted
    assert yaml.safe_load(format_entry(wanted.entry())) == wanted.entry()


def test_an_entry_resets_what_the_defaults_set(load):
    (cell,) = load("""
        defaults: {torch: 2.8, driver: 535, gpus: [A100], cudnn: 9.10}
        images: [{cuda: 12.8, torch: none, driver: null, gpus: [], cudnn: auto}]
    """).cells
    assert replace(cell, inherited=()).entry() == {"cuda": "12.8"}
    assert (
        format_entry(cell.entry())
        == '{cuda: "12.8", cudnn: auto, torch: none, gpus: [], driver: null}'
    )


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (Cell("12.8"), "cuda12.8"),
        (Cell("12.8", torch="auto"), "cuda12.8-torchauto"),
        (Cell("12.8", cudnn="<9.11"), "cuda12.8-cudnnlt9.11"),
        (Cell("12.8", jax=">=0.5,!=0.6.1,<=0.7"), "cuda12.8-jaxge0.5ne0.6.1le0.7"),
        (
            Cell("12.1", "8.9", "0.4.28", "3.10", "2.1.2", "devel", name="lab", driver="535"),
            "cuda12.1-cudnn8.9-jax0.4.28-py3.10-torch2.1.2-devel-lab",
        ),
    ],
)
def test_id(cell, expected):
    assert cell.id == expected


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("auto", ["0.1", "99"], []),
        ("9.1", ["9.1", "9.1.0.70"], ["9.10.2.21", "9.0"]),
        ("2.1.2", ["2.1.2", "2.1.2+cu118"], ["2.1.20"]),
        (">=9.8,<9.11", ["9.8.0.87", "9.10.2.21"], ["9.7.1", "9.11.0.98"]),
        ("<=9.10", ["9.10.2.21"], ["9.11"]),
        (">9.10", ["9.11.0.98"], ["9.10.2.21"]),
        ("!=9.10.0", ["9.10.1.4"], ["9.10.0.56"]),
        ("0.7.0rc1", ["0.7.0rc1"], ["0.7.0"]),
    ],
)
def test_specifier(text, inside, outside):
    assert [version for version in inside + outside if version in specifier(text)] == inside


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({}, "no `cuda`"),
        ({"cuda": ["12.8", "12.9"]}, "several cells"),
        ({"cuda": 12.10}, "is a number"),
        ({"cuda": "12.8", "jaxx": "1"}, "Did you mean 'jax'"),
    ],
)
def test_an_entry_that_is_not_one_cell(entry, expected):
    with pytest.raises(BadInput, match=expected):
        cell_from_entry(entry)
