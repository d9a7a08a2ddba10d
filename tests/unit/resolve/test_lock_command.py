"""`lock --upgrade-package`, and what `plan` and `lock` say when one cell's source fails."""

import json
from pathlib import Path

import pytest

from jaxbake.cli import progress
from jaxbake.cli.main import main
from support.index import Index
from support.world import add_jax, make_channel


@pytest.fixture
def run(index, capsys):
    def run(*arguments, entries=None):
        if entries:
            Path("matrix.yaml").write_text(f"images: [{', '.join(entries)}]")
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        return stop.value.code, *capsys.readouterr()

    return run


def locked():
    [lock] = [json.loads(path.read_text()) for path in Path("images").glob("*/lock.json")]
    wheels = {wheel["name"]: wheel["version"] for wheel in lock["main"]["wheels"]}
    return wheels | {"python": lock["python"]["version"], "cuda": lock["cuda"]}


def test_a_package_moves_with_what_it_needs_and_nothing_else_does(run, index, tmp_path):
    for name in ("optim", "checks", "other"):
        index.add(name, "1.0", ["checks", "jax"] if name == "optim" else [])
    entry = "{gpus: V100, jax: <0.12, python: '3.12', packages: [optim, other]}"
    assert run("lock", entries=[entry])[0] == 0
    before = locked()
    index.add("optim", "2.0", ["checks>=2", "jax>=0.9"])
    for name, version in (("checks", "2.0"), ("other", "2.0"), ("scipy", "1.16.0")):
        index.add(name, version)
    add_jax(index, "0.9.0")
    add_jax(index, "0.9.1")
    make_channel(tmp_path / "conda", ["3.12.2", "3.12.3"])

    code, output, _ = run("lock", "--upgrade-package", "Optim")
    changed = dict(locked().items() - before.items())
    assert (code, changed.pop("optim"), changed.pop("checks")) == (0, "2.0", "2.0")
    changed.pop("absl-py")  # which that JAX imports
    assert {(name[:3], version) for name, version in changed.items()} == {("jax", "0.9.0")}
    assert "optim 1.0 -> 2.0" in output

    before = locked()
    flags = [f"--upgrade-package={name}" for name in ("python", "other", "optim")]
    assert "optim stays at 2.0" in run("lock", *flags)[1]
    assert locked() == before | {"python": "3.12.3", "other": "2.0"}

    for name, words in (("optin", "Did you mean 'optim'?"), ("optim>=2", "name alone")):
        code, _, errors = run("lock", "--upgrade-package", name)
        assert code == 2 and words in errors


def test_one_cells_failing_source_leaves_the_others(run, tmp_path):
    with Index(tmp_path / "private") as private:
        private.status = 401
        entries = [
            "{cuda: 12.8}",
            f"{{cuda: 12.9, packages: [layers], indexes: ['{private.url}']}}",
        ]
        code, table, errors = run("plan", entries=entries)
        rows = [line.split()[:2] for line in table.splitlines()[1:3]]
        assert (code, rows) == (3, [["cuda12.8", "ok"], ["cuda12.9", "error"]])
        assert "401" in errors and "unplanned: cuda12.9." in errors

        code, output, _ = run("lock", "--json")
        document = json.loads(output)
        assert (code, [each["status"] for each in document["cells"]]) == (3, ["ok", "error"])
        assert "cuda12.9" in document["error"]
        assert locked()["cuda"] == "12.8"


def test_plan_says_what_it_does_and_why_a_gpu_is_out_but_no_aside(run, monkeypatch):
    monkeypatch.setattr(progress, "_FIRST_PAUSE", 0.001)
    code, output, errors = run("plan", entries=["{cuda: 12.3, jax: 0.6.2}", "{gpus: V100}"])
    assert code == 0
    assert "Resolving 2 cells" in errors and "cudaauto: " in errors
    [line] = [line for line in output.splitlines() if line.startswith("not for B200")][:1]
    assert "needs CUDA 12.8 or later, not 12.3" in line
    assert "ptxas-divergence" not in output
    assert "ptxas-divergence" in run("plan", "--explain", "--cuda", "auto")[1]
