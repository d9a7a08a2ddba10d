import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from jaxbake.cli.main import main
from support.wheels import make_wheel

MATRIX = """
version: 1
defaults: {gpus: [V100], jax: 0.7.0}
images:
  - {cuda: 12.9}
  - {cuda: 12.9, cudnn: 9.11}
"""


@pytest.fixture
def run(index):
    Path("matrix.yaml").write_text(MATRIX)

    def run(*arguments):
        command = [Path(sys.executable).with_name("jaxbake"), "plan", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


def test_json_keeps_the_contract_and_nothing_is_written(run):
    result = run("--json")
    good, bad = json.loads(result.stdout)["cells"]
    assert result.returncode == 1
    assert (good["status"], good["packages"]["jax"], good["nearest"]) == ("ok", "0.7.0", None)
    assert (bad["status"], bad["packages"], bad["nearest"]["cudnn"]) == ("refused", {}, "9.10")
    assert bad["findings"][0].keys() == {"rule", "severity", "message", "culprits", "fix", "source"}
    assert {path.name for path in Path().iterdir()} == {"matrix.yaml", "cache"}


def test_the_printed_nearest_can_be_pasted(run):
    output = run("--explain").stdout
    assert "is the last that runs on V100" in output.partition("is refused")[0]
    matrix = yaml.safe_load(MATRIX) | {"images": yaml.safe_load(output.splitlines()[-1])}
    Path("matrix.yaml").write_text(yaml.safe_dump(matrix))
    assert run().returncode == 0


def test_trouble_is_exit_3(run, index):
    index.status = 401
    result = run("--json")
    assert result.returncode == 3
    assert "cells" not in json.loads(result.stdout)
    assert "401" in result.stderr


def test_lock_tells_the_warnings_of_what_it_writes(index, capsys):
    make_wheel(Path("wheels"), "layers", "9.0")
    entry = "{cuda: 12.8, packages: [layers], find_links: [wheels]}"
    Path("matrix.yaml").write_text(f"version: 1\nimages: [{entry}]")
    with pytest.raises(SystemExit, match="0"):
        main(["lock"])
    assert "[added-source]: layers" in capsys.readouterr().err
