import json
from dataclasses import replace

import pytest
import yaml

from jaxbake.lock.inputs import inputs_checksum
from jaxbake.matrix import Cell, format_entry
from jaxbake.oci.image import Image
from jaxbake.spec.application import application_spec, settings_checksum
from jaxbake.spec.names import alias_of, planned_stem
from support.entries import cell_from_entry
from support.small_project import default_lock

ALL = """
x-shared: &shared {Mixed_Case: 1.10, B: old}
images:
  - cuda: "12.8"
    source: .
    setup:
      - make
      - |
        one
        two
      - make
    env: {<<: *shared, B: " $(id) ", http_proxy: a, HTTP_PROXY: b, EMPTY: }
    workdir: //app/src/
    user: 1000:1000
    entrypoint: python -X 'a b'
    command: [train.py, "$HOME", 3.10, ""]
    checks: false
    gpu_checks: [pytest, ""]
"""
STACK = Image("linux/amd64", {"Env": ["PATH=/opt/python/bin:/bin"], "Cmd": ["python"]})


def test_every_value_stays_as_it_was_written(load):
    [cell] = load(ALL).cells
    assert cell.setup == ("make", "one\ntwo", "make")
    env = {"B": " $(id) ", "http_proxy": "a", "HTTP_PROXY": "b", "EMPTY": "", "Mixed_Case": "1.10"}
    assert dict(cell.env) == env
    assert (cell.workdir, cell.user) == ("/app/src", "1000:1000")
    assert cell.entrypoint == ("python", "-X", "a b")
    assert cell.command == ("train.py", "$HOME", "3.10", "")
    assert (cell.checks, cell.gpu_checks) == (("false",), ("pytest",))
    assert cell_from_entry(yaml.safe_load(format_entry(cell.entry())), cell.folder) == cell


def test_they_change_neither_the_id_nor_the_lock(load):
    [cell] = load(ALL).cells
    assert (cell.id, inputs_checksum(cell)) == ("cuda12.8", inputs_checksum(Cell("12.8")))
    assert settings_checksum(Cell("12.8")) == ""
    assert settings_checksum(cell) == settings_checksum(replace(cell, source="elsewhere"))
    assert settings_checksum(cell) != settings_checksum(replace(cell, checks=()))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"env": {"A B": "1"}}, "not the name of a variable"),
        ({"env": {"A": "1\nRUN false"}}, "line break"),
        ({"env": {"A": ["1"]}}, "found a list"),
        ({"env": ["A"]}, "has no value"),
        ({"env": ["A=1", "A=2"]}, "set twice"),
        ({"command": "python a.py && python b.py"}, "no shell reads it"),
        ({"command": "python 'a.py"}, "cannot be split"),
        ({"user": "root; id"}, "is not a user"),
        ({"workdir": "/app\nRUN false"}, "line break"),
        ({"source": "$(id)"}, "not a plain path"),
        ({"checks": [{"a": "b"}]}, "quote text"),
        ({"setup": "a\0b"}, "invisible"),
    ],
)
def test_a_value_of_another_kind_is_refused(refusal, keys, words):
    assert words in str(refusal(json.dumps({"images": [{"cuda": "12.8", **keys}]})))


@pytest.mark.parametrize(
    ("name", "breaks", "harmless"),
    [
        ("PATH", "/app/bin", "/app/bin:${PATH}"),
        ("PATH", "/usr/bin:$PATH", "/opt/python/bin:/usr/bin"),
        ("LD_LIBRARY_PATH", "/usr/local/cuda/lib64", None),
        ("LD_PRELOAD", "/x/libcudnn.so.9", "libtcmalloc.so.4"),
        ("PYTHONPATH", "/x/site-packages", "/app/lib"),
        ("PYTHONHOME", "/usr", None),
        ("JAX_PLATFORMS", "cpu", "cuda,cpu"),
        ("CUDA_VISIBLE_DEVICES", "", "0"),
        ("NVIDIA_DRIVER_CAPABILITIES", "graphics", "compute,utility,graphics"),
        ("XLA_FLAGS", "--xla_gpu_cuda_data_dir=/x", "--xla_gpu_enable_triton_gemm=false"),
    ],
)
def test_an_env_that_would_break_the_stack_is_refused(load, refusal, name, breaks, harmless):
    def matrix(value):
        return json.dumps({"images": [{"cuda": "12.8", "env": [f"{name}={value}"]}]})

    assert f"value of {name} would" in str(refusal(matrix(breaks)))
    assert not harmless or load(matrix(harmless)).cells[0].env == ((name, harmless),)


def test_settings_join_the_stacks_as_in_a_dockerfile():
    def config(**keys):
        return application_spec(Cell("12.8", **keys), STACK).config(STACK.config)

    assert config() == STACK.config
    assert config(source=".")["WorkingDir"] == "/app"
    assert config(source=".", workdir="src")["WorkingDir"] == "/app/src"
    assert "Cmd" not in config(entrypoint=("serve",))
    env = (("PATH", "/a:$PATH"), ("PYTHONPATH", "/b:$PYTHONPATH"), ("C", "$PATH"))
    assert config(env=env)["Env"] == ["PATH=/a:/opt/python/bin:/bin", "PYTHONPATH=/b", "C=$PATH"]


@pytest.mark.parametrize("name", [None, "app", "a.app"])
def test_no_name_gives_a_plain_stack_an_applications_tag(name):
    plain, application = Cell("12.3", name=name), Cell("12.3", jax="0.6", user="1")
    assert alias_of(application, [plain, application]) == "cuda12.3.app"
    assert alias_of(plain, [application, plain]) not in ("", "cuda12.3.app")
    named = default_lock().model_copy(update={"name": name})
    assert planned_stem(named, "debian12") != planned_stem(default_lock(), "debian12", True)
