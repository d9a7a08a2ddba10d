"""Files as people write them give the same cells as a clean one."""

import codecs

import pytest

from jaxbake.matrix import load_matrix
from jaxbake.places import shipped_dir

CLEAN = """\
# Équipe vision
version: 1
images:
  - cuda: "12.10"
    cudnn: "9.10"
    jax: "0.6.2"
    python: "3.10"
    gpus: [A100, H100]
    driver: "535.10"
"""

REWRITES = {
    "unquoted": CLEAN.replace('"', ""),
    "utf-8 mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "utf-32 with no mark": CLEAN.encode("utf-32-be"),
    "cp1252": f"# caf\xe9\n{CLEAN}".replace(" ", "\xa0").encode("cp1252"),
    "utf-32": CLEAN.encode("utf-32"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "upper case": CLEAN.upper(),
    "lower case": CLEAN.lower(),
    "document markers": f"---\n{CLEAN}---\n",
    "no version": CLEAN.replace("version: 1\n", ""),
    "standard tags": CLEAN.replace('"9.10"', "!!float 9.10").replace('"3.10"', "!!str 3.10"),
    "gpus reordered": CLEAN.replace("[A100, H100]", "[h100, NVIDIA A100-SXM4-80GB, A100]"),
    "gpus with commas": CLEAN.replace("[A100, H100]", "A100, H100"),
    "empty sections": CLEAN + "defaults:\nexclude:\nrunners:\nrepository:\n",
    "json": '{"images": [{"cuda": 12.10, "cudnn": 9.10, "jax": "0.6.2", "python": 3.10,'
    ' "gpus": ["A100", "H100"], "driver": 535.10, "torch": false}]}',
    "anchors": """\
        x-old: &old {python: 3.10, jax: 0.4.1, gpus: &gpus [A100, H100]}
        x-new: &new {JAX: 0.6.2, cudnn: 8.9}
        images:
          - {cudnn: 9.10, <<: [*new, *old], cuda: 12.10, gpus: *gpus, driver: 535.10}
        """,
}


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize("content", REWRITES.values(), ids=REWRITES)
def test_a_rewritten_file_gives_the_same_cells(load, content):
    (cell,) = load(content).cells
    assert (cell.id, cell.driver) == ("cuda12.10-cudnn9.10-jax0.6.2-py3.10", "535.10")
    assert (cell,) == load(CLEAN).cells


@pytest.mark.parametrize(
    ("key", "written", "read"),
    [
        *[("cuda", text, "12.3") for text in ("12.3.2", "cuda12.3", "CUDA 12.3", "v12.3", "cu123")],
        *[("jax", text, "0.6.2") for text in ("v0.6.2", "==0.6.2", "jax==0.6.2", "' 0.6.2 '")],
        *[("python", text, "3.12") for text in ("py3.12", "Python 3.12", "cp312", "3.12.*")],
        *[("torch", text, None) for text in ("", "null", "~", "false", "no", "None", "''")],
        ("torch", "AUTO", "auto"),
        ("jax", "", "auto"),
        ("jax", "0.7.0RC1", "0.7.0rc1"),
        ("cudnn", "9.x", "9"),
        ("cudnn", "< 9.11, >= 9.8", ">=9.8,<9.11"),
        ("cudnn", "~=9.8", ">=9.8,<10"),
        ("flavor", "Devel", "devel"),
        ("driver", "535", "535"),
        ("driver", "R535", "535"),
        ("driver", "535.104.05", "535.104.05"),
        ("os", "Ubuntu 22.04", "ubuntu22.04"),
        ("base", "Bootstrap", "bootstrap"),
        ("base", "localhost:5000/cuda:12.3-Site", "localhost:5000/cuda:12.3-Site"),
        *[("name", text, text) for text in ("2024", "007", "1e3", "1_000", "0x1F", "1.10")],
        *[("name", text, text) for text in ("no", "No", "off", "false", "yes", "on", "true", "n")],
        *[("name", text, None) for text in ("", "~", "null", "none")],
        ("name", '"null"', "null"),
        *[(key, "[no, on, 2048]", ("no", "on", "2048")) for key in ("packages", "apt")],
        ("find_links", "[off, 12.10]", ("off", "12.10")),
        ("gpus", "no", ()),
        ("packages", "flax >= 0.10", ("flax>=0.10",)),
        ("packages", "[optax, optax, env/more.txt]", ("optax", "env/more.txt")),
        ("packages", "x[a]; python_version<'3.12'", ('x[a]; python_version < "3.12"',)),
        ("packages", "false", ()),
        ("apt", "[g++, 'git=1:2.39.5-0+deb12u2']", ("g++", "git=1:2.39.5-0+deb12u2")),
        ("project", "../model/uv.lock", "../model/uv.lock"),
        ("find_links", "[my wheels, /srv/wheels]", ("my wheels", "/srv/wheels")),
        ("indexes", "HTTP://127.0.0.1:8080/simple/", ("http://127.0.0.1:8080/simple/",)),
        ("indexes", "https://ci:${TOKEN}@example.org/s", ("https://ci:${TOKEN}@example.org/s",)),
    ],
)
def test_a_value_gets_one_spelling(load, key, written, read):
    (cell,) = load(f"defaults: {{cuda: 12.8}}\nimages:\n  - {key}: {written}\n").cells
    assert getattr(cell, key) == read


def test_a_switch_word_is_text_in_an_exclude_and_a_label(load):
    matrix = load("""
        images: [{cuda: 12.8}, {cuda: 12.8, name: no}, {cuda: 12.8, name: off}]
        exclude: [{name: no}]
        runners: [{labels: no, gpu: H100}, {labels: [off, 09], gpu: H100}]
    """)
    assert [cell.id for cell in matrix.cells] == ["cuda12.8", "cuda12.8-off"]
    assert [runner.labels for runner in matrix.runners] == [("no",), ("off", "09")]


def test_lists_multiply_and_excludes_remove(load, tmp_path):
    matrix = load("""
        repository: registry.example.org/team/jax
        defaults: {python: "3.12", gpus: [A100, H100]}
        images:
          - {cuda: "12.3", cudnn: "9.10", jax: "0.6.2"}
          - {cuda: ["12.8", "12.9"], jax: "0.7.0", torch: [none, "2.8.0"], gpus: V100}
        exclude:
          - {cuda: "12.9", torch: "2.8.0"}
        runners:
          - {labels: [self-hosted, gpu], gpu: h100, driver: 570.10}
    """)
    assert [(cell.id, [gpu.name for gpu in cell.gpus]) for cell in matrix.cells] == [
        ("cuda12.3-cudnn9.10-jax0.6.2-py3.12", ["A100", "H100"]),
        ("cuda12.8-jax0.7.0-py3.12", ["V100"]),
        ("cuda12.8-jax0.7.0-py3.12-torch2.8.0", ["V100"]),
        ("cuda12.9-jax0.7.0-py3.12", ["V100"]),
    ]
    assert matrix.repository == "registry.example.org/team/jax"
    assert matrix.images_dir == tmp_path / "images"
    assert matrix.cells[0].folder == tmp_path
    (runner,) = matrix.runners
    assert runner.labels == ("self-hosted", "gpu")
    assert (runner.gpu.compute_capability, runner.driver) == ("9.0", "570.10")


@pytest.mark.parametrize(
    ("exclude", "left"),
    [
        ("{cuda: 12.1}", ["cuda12.10", "cuda12.10-torch2.8.0", "cuda13.0", "cuda13.0-torch2.8.0"]),
        ("{CUDA: 12}", ["cuda13.0", "cuda13.0-torch2.8.0"]),
        ("{torch: v2.8}", ["cuda12.1", "cuda12.10", "cuda13.0"]),
        ("{torch: }", ["cuda12.1-torch2.8.0", "cuda12.10-torch2.8.0", "cuda13.0-torch2.8.0"]),
        ("{cuda: [cuda12.1, 13.0.2]}", ["cuda12.10", "cuda12.10-torch2.8.0"]),
    ],
)
def test_an_exclude_matches_by_components(load, exclude, left):
    images = "images: [{cuda: [12.1, 12.10, 13.0], torch: [none, 2.8.0]}]"
    assert [cell.id for cell in load(f"{images}\nexclude: [{exclude}]").cells] == left


def test_torch_mode_leaves_a_cell_without_torch_alone(load):
    plain, with_torch = load("images: [{cuda: 12.8, torch: [no, auto], torch_mode: cpu}]").cells
    assert (plain.torch_mode, with_torch.torch_mode) == ("shared", "cpu")


def test_an_unknown_cuda_release_is_left_to_the_rule_book(load):
    assert load("images: [{cuda: 19.7}]").cells[0].cuda == "19.7"


def test_the_shipped_matrix_loads():
    cells = load_matrix(shipped_dir() / "matrix.yaml").cells
    assert cells[0].id == "cuda12.3-cudnn9.10-jax0.6.2-py3.12"
    assert all(cell.gpus for cell in cells)
