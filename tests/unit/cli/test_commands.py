"""The commands as far as they go with no daemon and no network."""

import hashlib
import json
import os
import subprocess
import sys

import pytest

from support.registry import free_port
from support.small_project import CELL, ROOT


@pytest.fixture
def jaxbake(tmp_path):
    def run(*arguments, **variables):
        dead = f"127.0.0.1:{free_port()}"
        offline = {"DOCKER_HOST": f"tcp://{dead}", "HTTPS_PROXY": f"http://{dead}"}
        offline["JAXBAKE_RUNTIME"] = "docker"
        result = subprocess.run(
            [sys.executable, "-m", "jaxbake", *arguments],
            cwd=tmp_path,
            env=os.environ | offline | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        assert "Traceback" not in result.stderr, result.stderr
        return result

    return run


@pytest.mark.parametrize(
    ("arguments", "exit_code", "said"),
    [
        (["build", "--cuda", "12.3"], 3, "No Docker daemon answers at tcp://127.0.0.1"),
        (["build", "--cuda", "12.6"], 2, 'cuda: "12.6"'),
        (["build", "--base", "x\nRUN id"], 2, "--base"),
        (["build", "--repository", "Upper/Case"], 2, "--repository"),
        (["build", "--push"], 2, "REPOSITORY="),
        (["push"], 2, "REPOSITORY="),
        (["build", "--no-gpu", "--require-gpu"], 2, "contradict"),
        (["verify", "jax", "--driver", "535"], 2, "Add --simulate"),
        (["verify", "jax", "--simulate", "H100", "--require-gpu"], 2, "no real GPU"),
        (["verify", "jax", "--simulate", "H1OO"], 2, "--simulate: 'H1OO' is not a known GPU"),
        (["verify", "jax", "--simulate", "H100", "--driver", "new"], 2, "not a driver version"),
        (["lock", "--check", "--upgrade"], 2, "--check"),
        (["plan", "--matrix", "absent.yaml"], 2, "absent.yaml"),
    ],
)
def test_a_failure_is_one_message_and_its_code(jaxbake, tmp_path, arguments, exit_code, said):
    run = jaxbake(*arguments, "--json")
    assert run.returncode == exit_code
    assert said in run.stderr
    assert run.stderr.count("error:") == 1
    assert json.loads(run.stdout)["error"]
    assert list(tmp_path.iterdir()) == []


def test_the_current_docker_context_is_honoured(jaxbake, tmp_path):
    host = f"tcp://127.0.0.1:{free_port()}"
    meta = tmp_path / "docker/contexts/meta" / hashlib.sha256(b"lab").hexdigest()
    meta.mkdir(parents=True)
    context = {"Name": "lab", "Metadata": {}, "Endpoints": {"docker": {"Host": host}}}
    (meta / "meta.json").write_text(json.dumps(context))
    (tmp_path / "docker/config.json").write_text('{"currentContext": "lab"}')
    settings = {"DOCKER_HOST": "", "DOCKER_CONFIG": str(tmp_path / "docker")}

    assert host in jaxbake("build", **settings).stderr
    assert "'gone' does not exist" in jaxbake("build", DOCKER_CONTEXT="gone", **settings).stderr


def test_init_starts_a_locked_project_and_overwrites_nothing(jaxbake, tmp_path):
    (tmp_path / "Makefile").write_text("mine:\n")
    assert "kept  Makefile" in jaxbake("init").stdout
    assert (tmp_path / "Makefile").read_text() == "mine:\n"
    assert list(tmp_path.glob(".github/workflows/*"))
    assert jaxbake("lock", "--check").returncode == 0
    assert jaxbake("lock").stdout.count("unchanged") == len(list(ROOT.glob("images/cuda*")))


def test_check_finds_an_orphan_and_prune_removes_it(jaxbake, tmp_path):
    jaxbake("init")
    matrix = tmp_path / "matrix.yaml"
    lines = matrix.read_text().splitlines(keepends=True)
    matrix.write_text("".join(line for line in lines if '"12.3"' not in line))
    run = jaxbake("lock", "--check")
    assert (run.returncode, run.stdout) == (1, f"{CELL}: no cell has this id\n")
    assert jaxbake("lock", "--prune").returncode == 0
    assert not (tmp_path / "images" / CELL).exists()


def test_make_passes_each_variable_as_one_word(tmp_path):
    variables = [
        "CUDA=12.3",
        "PY=3.12",
        "JAX=<0.7; id",
        "BASE=bootstrap",
        "PUSH=1",
        "REQUIRE_GPU=0",
    ]
    command = ["make", "-f", ROOT / "templates/project.mk", "build", "JAXBAKE=printf '%s\\n'"]
    clean = {"PATH": os.environ["PATH"]}
    output = subprocess.check_output([*command, *variables], cwd=tmp_path, env=clean, text=True)
    expected = ["build", "--cuda=12.3", "--jax=<0.7; id", "--python=3.12", "--base=bootstrap"]
    assert output.splitlines() == [*expected, "--push"]
