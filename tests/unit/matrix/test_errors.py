"""Every refusal names the file, the line, the cause and a way out."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxbake.errors import BadInput
from jaxbake.matrix import load_matrix

ENTRY = "images:\n  - cuda: 12.8\n"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("pyton: 3.12", ["unknown key 'pyton'", "Did you mean 'python'?"]),
        ("py: 3.12", ["Did you mean 'python'?"]),
        ("torch-mode: cpu", ["Did you mean 'torch_mode'?"]),
        ("mamba: [ffmpeg]", ["Did you mean 'conda'?"]),
        ("conda_packages: [ffmpeg]", ["Did you mean 'conda'?"]),
        ("cuda_version: 12.8", ["Did you mean 'cuda'?"]),
        ("jxa: 0.6.2", ["Did you mean 'jax'?"]),
        ("flax: 0.10", ["unknown key 'flax'", "\nThe choices are"]),
        ("path: here", ["unknown key 'path'", "\nThe choices are"]),
        ("exclude: []", ["top level"]),
        ("CUDA: 12.9", ["'cuda' is repeated", "line 2"]),
        ("flavor: dev", ["Did you mean 'devel'?", "runtime, devel"]),
        ("flavor: \uff44evel", ["U+FF44"]),
        ("libraries: [wheels, system]", ["expected one value, found a list"]),
        ("jax: {version: 1}", ["jax: expected a value, found a mapping"]),
        ("jax: []", ["the list is empty"]),
        ("jax: latest", ["Did you mean `auto`"]),
        ("jax: none", ["not a version"]),
        ("jax: 0.6.2, 0.7.0", ["Several go in a list"]),
        ("jax: \u201c0.6.2\u201d", ["curly quotes"]),
        ("jax: " + "9" * 900, ["not a version"]),
        ("jax: " + "9" * 9000, ["over 1,000 characters"]),
        ("jax: 1e999", ["not a version"]),
        ("torch: true", ["Did you mean `auto`"]),
        ("torch: 2.3.1+cu118", ['Write "2.3.1"']),
        ("driver: 12.2", ["not a driver version", "nvidia-smi"]),
        ("gpus: [A1OO]", ["not a known GPU"]),
        ("gpus: [H1000]", ["Did you mean", "H100"]),
        ("gpus: [toaster]", ["The choices are", "V100", "B200"]),
        ("gpus: RTX 6000", ["several GPUs", "RTX 6000 Ada"]),
        ("packages: true", ["expected a name"]),
        ("packages: [numpy>=1.26,<2]", ["'<2' is not a requirement", "quoted if it has a comma"]),
        ("name: candidate", ["no release"]),
        ("cudnn: >=9.8", ["not valid YAML", "needs quotes"]),
        ("cudnn: >8", ["needs quotes"]),
        ("cudnn: !=9.10", ["YAML tag", "needs quotes"]),
        ("jax: !!python/object/apply:os.getcwd []", ["no custom tags"]),
        ("jax: *nowhere", ["no anchor"]),
        ("jax: &a [*a]", ["recursive"]),
        ("<<: 3", ["merges mappings only"]),
        ("jax: {{ jax }}", ["Templates"]),
        ('jax: "0.6.2\n    python: 3.12', ["not valid YAML"]),
        ("jax:0.6.2\n    python: 3.12", ["not valid YAML"]),
    ],
)
def test_a_wrong_line_in_an_entry(refusal, line, expected):
    message = refusal(f"{ENTRY}    {line}\n")
    assert "matrix.yaml, line 3: " in message
    assert [text for text in expected if text not in message] == []


@pytest.mark.parametrize(
    ("content", "line", "expected"),
    [
        ("", 1, "empty"),
        ("# only a comment\n", 1, "empty"),
        ("- cuda: 12.8\n", 1, "not a mapping"),
        ("version: 1\n", 1, "`images` is missing"),
        ("version: 1\nimages:\n", 2, "no entries"),
        ("version: 1\nimgaes: []\n", 2, "Did you mean 'images'?"),
        ("version: 1\ncuda: 12.8\n", 2, "Indent it"),
        ("version: 2\nnew_key: 1\n", 1, "Upgrade jaxbake"),
        (f"{ENTRY}version: one\n", 3, "version: 1"),
        (f"{ENTRY}version: {'9' * 9000}\n", 3, "version: 1"),
        ("images:\n  cuda: 12.8\n", 1, "Start each entry with `- `"),
        ("images: all\n", 1, "expected a list"),
        ("images:\n  - 12.8\n", 2, "expected keys with values"),
        (f"{ENTRY}  -\n", 3, "found nothing"),
        (f"{ENTRY}  - jax: 0.6.2\n", 3, "no `cuda`"),
        (f"{ENTRY}  - cuda: 12\n", 3, "minor version is missing"),
        (f"{ENTRY}  - cuda: newest\n", 3, "not a CUDA release"),
        (f"{ENTRY}  - {{cuda:12.9}}\n", 3, "space after the colon"),
        (f"{ENTRY}  - {{cuda: 12.9, gpus: A100, H100}}\n", 3, "bracket a list"),
        (f"{ENTRY}    jax:\n      - 0.6.2\n      - soon\n", 5, "'soon'"),
        (f"x-a: &a\n  jax: soon\n{ENTRY}    <<: *a\n", 2, "'soon'"),
        (f"{ENTRY}defaults:\n  flavour: devel\n", 4, "Did you mean 'flavor'?"),
        (f"{ENTRY}defaults: [python]\n", 3, "found a list"),
        (f"{ENTRY}\tjax: 0.6.2\n", 3, "Indent with spaces"),
        (f"```yaml\n{ENTRY}```\n", 1, "Markdown fence"),
        (f"{ENTRY}---\n{ENTRY}", 3, "second YAML document"),
        (f"%TAG !e! tag:example.org,2000:\n---\n{ENTRY}", 1, "no custom YAML tags"),
        (b"\x7fELF\x02\x01\x01\x00\x00", 1, "control character"),
        (f"{ENTRY}repository: Team/JAX\n", 3, "Did you mean team/jax?"),
        (f"{ENTRY}repository: jax:latest\n", 3, "Write jax."),
        (f"{ENTRY}  - {{cuda: 12.8.1, gpus: T4}}\n", 3, "cuda12.8; the other comes from line 2"),
        (f"{ENTRY}    name: a\n  - {{cuda: 12.8, name: A}}\n", 4, "two cells"),
        (f"{ENTRY}    name: {'n' * 120}\n", 2, "at most 128"),
        (f"{ENTRY}exclude:\n  - cuda: 12.9\n", 4, "The choices for cuda are: 12.8."),
        (f"{ENTRY}  - cuda: 12.9\nexclude:\n  - cuda: [12.9, 12.7]\n", 5, "no cell has cuda 12.7"),
        (
            f"{ENTRY}  - {{cuda: 12.9, jax: 0.7}}\nexclude:\n  - {{cuda: 12.8, jax: 0.7}}\n",
            5,
            "matches nothing",
        ),
        (f"{ENTRY}exclude:\n  - {{}}\n", 4, "every cell"),
        (f"{ENTRY}exclude:\n  - cuda: 12\n", 4, "leaves no cell"),
        (f"{ENTRY}exclude:\n  - apt: git\n", 4, "can test only"),
        (f"{ENTRY}runners:\n  - labels: [gpu]\n", 4, "`gpu` is missing"),
        (f"{ENTRY}runners:\n  - {{labels: [], gpu: T4}}\n", 4, "`labels` is missing"),
        (f"{ENTRY}runners:\n  - {{labels: '${{{{ x }}}}', gpu: T4}}\n", 4, "not a runner's label"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_wrong_file(refusal, content, line, expected):
    message = refusal(content)
    assert f"matrix.yaml, line {line}: " in message
    assert expected in message


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize("value", ['"\\UFFFFFFFF"', '"\\U00110000"', '"\\ud800"', "!%ed%a0%80 a"])
def test_an_escape_that_is_no_character(refusal, value):
    assert refusal(f"{ENTRY}    name: {value}\n")


def test_a_missing_file_and_a_directory(tmp_path):
    with pytest.raises(BadInput, match=r"nothing\.yaml: there is no such file"):
        load_matrix(tmp_path / "nothing.yaml")
    with pytest.raises(BadInput, match="this is a directory"):
        load_matrix(tmp_path)


FRAGMENTS = st.sampled_from(
    [
        *"{}[],:-?!&*|>'\"#%~\t\n ",
        *("images: ", "defaults: ", "exclude: ", "runners: ", "version: ", "<<: ", "cuda: 12.8"),
        *("jax: ", "gpus: ", "packages: ", "indexes: ", "http://[", "&a ", "*a ", "\n  - "),
        *("\n    ", "\n---\n", '"\\ud800"', '"\\UFFFFFFFF"', "!%ff ", "!!null ", "9.10"),
    ]
)


@given(st.sampled_from(["", ENTRY, ENTRY + "    "]), st.lists(FRAGMENTS, max_size=12))
def test_any_text_gives_cells_or_bad_input(tmp_path_factory, start, fragments):
    path = tmp_path_factory.getbasetemp() / "fragments.yaml"
    path.write_text(start + "".join(fragments))
    with contextlib.suppress(BadInput):
        assert load_matrix(path).cells
