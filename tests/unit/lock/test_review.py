"""Locks that are older than a rule, and the default ones, which are not."""

import json
import re
import shlex
from dataclasses import replace

import pytest

from jaxbake.cli.main import main
from jaxbake.compat import Envelope
from jaxbake.lock.review import review
from jaxbake.lock.store import read_lock
from jaxbake.matrix import load_matrix
from jaxbake.pipeline.pushing import push_cell
from support.small_project import ROOT, default_lock
from support.stored_locks import store

CELLS = {cell.id: cell for cell in load_matrix(ROOT / "matrix.yaml").cells}
CUDA_11, CUDA_12 = "cuda11.8-cudnn8.9-jax0.4.25-py3.11", "cuda12.8-cudnn9.10-jax0.10.2-py3.12"


@pytest.mark.parametrize("cell", CELLS.values(), ids=CELLS)
def test_no_default_cell_is_outdated_or_names_a_gpu_on_which_it_corrupts_data(cell):
    reviewed = review(cell, default_lock(cell.id))
    assert cell.gpus
    assert reviewed.faults == ()
    assert [finding.rule for finding in reviewed.findings if finding.corrupts] == []


@pytest.fixture
def jaxbake(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAXBAKE_STATE", str(tmp_path / "state"))

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(map(str, arguments)))
        return ending.value.code, *(" ".join(text.split()) for text in capsys.readouterr())

    return run


def old_project(folder, cell_id, versions, envelope):
    cell, matrix = CELLS[cell_id], folder / "my project" / "cells.yaml"
    stored = store(matrix.parent, cell, default_lock(cell_id), versions, envelope)
    document = {"version": 1, "repository": "jax", "images": [replace(cell, inherited=()).entry()]}
    runners = [{"labels": ["a"], "gpu": "H100", "driver": "525.105.17"}]
    matrix.write_text(json.dumps(document | {"runners": runners}))
    return matrix, stored


@pytest.mark.parametrize("cell_id", [CUDA_11, CUDA_12])
def test_an_envelope_that_is_too_wide_is_not_believed_and_one_command_mends_it(
    jaxbake, tmp_path, cell_id
):
    right = default_lock(cell_id)
    capabilities = tuple(dict.fromkeys((*right.envelope.compute_capabilities, "9.0")))
    wide = Envelope(capabilities, min(right.envelope.driver, "525.60.13"))
    matrix, stored = old_project(tmp_path, cell_id, {}, wide)

    assert jaxbake("pick", "--matrix", matrix, "--gpu", "A100", "--driver", "535")[0] == 0
    assert jaxbake("pick", "--matrix", matrix, "--gpu", "H100", "--driver", "525")[0] == 1
    [job] = json.loads(jaxbake("ci-matrix", "--matrix", matrix, "--all")[1])["include"]
    assert job["runners"] == []
    opened = load_matrix(matrix)
    [refused] = push_cell(None, opened, opened.cells[0], None)  # before it asks for any image
    assert "is not pushed" in refused.error.cause
    code, out, err = jaxbake("lock", "--check", "--matrix", matrix)
    assert (code, "[envelope-too-wide]" in out) == (1, True)
    assert read_lock(stored).envelope == wide

    code, _, err = jaxbake(*shlex.split(re.search("`jaxbake (.*?)`", err)[1]))
    assert (code, "envelope-too-wide" in err) == (0, False)
    assert read_lock(stored) == right
    assert jaxbake("lock", "--check", "--matrix", matrix)[0] == 0


@pytest.mark.parametrize(
    "command", ["plan", "lock", "lock --check", "ci-matrix --all", "pick --gpu A100"]
)
def test_each_command_gives_the_way_out_of_a_refused_lock(jaxbake, tmp_path, command):
    envelope = default_lock(CUDA_12).envelope
    matrix, stored = old_project(tmp_path, CUDA_12, {"nvidia-nccl-cu12": "2.27.5"}, envelope)
    before = stored.read_bytes()
    code, out, err = jaxbake(*command.split(), "--matrix", matrix)
    assert (code, stored.read_bytes()) == (1, before)
    assert "needs NCCL 2.28.3" in out + err
    assert f"`jaxbake lock --mend --id {CUDA_12} --matrix '{matrix}'`" in out + err
