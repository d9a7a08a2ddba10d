"""Today's interface holds all that interface.json lists."""

import inspect
import json
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from released import internals
from released.contract import INTERFACE, ROOT, V1, assert_fields, missing

DEFAULT = "cuda12.3-cudnn9.10-jax0.6.2-py3.12"
[GPU_REPORT] = V1.glob("state/reports/*/gpu.json")
[CPU_REPORT] = V1.glob("state/reports/*/cpu.json")
# Output -> the exit code and the command line that shows all of its fields.
# Of the cells, only the one named `unlocked` ends in d.
RUNS = {
    "plan": (0, "plan --id *[!d] --json"),
    "lock": (0, "lock --id *[!d] --json"),
    "lock --check": (1, "lock --check --json"),
    "doctor": (1, "doctor pins.txt --gpu V100 --driver 535 --python 3.12 --json"),
    "pick": (0, "pick --catalog {catalog} --gpu H100 --driver 570.86.15 --json"),
    "cache": (0, "cache --prune --check --json"),
    "ci-matrix": (0, "ci-matrix --all --cuda 12.3"),
    "attest": (1, "attest {repository}:cuda12.3 {gpu} {cpu} --json"),
    "promote": (0, "promote {repository}:cuda12.3 --json"),
    "catalog": (0, "catalog --repository {repository} --json"),
    "error": (2, "plan --matrix absent.yaml --json"),
}


def commands(main, monkeypatch):
    apps = []
    monkeypatch.setattr(typer.Typer, "__call__", lambda app, *_, **__: apps.append(app))
    main([])
    group = typer.main.get_command(apps[0])
    return {name: _parameters(each) for name, each in {"jaxbake": group, **group.commands}.items()}


def _parameters(command):
    """Options by each of their spellings, and arguments by their place."""
    found, place = {}, 0
    for each in command.params:
        traits = ["switch" if getattr(each, "is_flag", False) else "value"]
        traits += [] if each.required else ["optional"]
        traits += ["repeatable"] if each.multiple or each.nargs == -1 else []
        traits += [f"={choice}" for choice in getattr(each.type, "choices", ())]
        names = each.opts + each.secondary_opts
        if each.param_type_name == "argument":
            names = [f"argument {(place := place + 1)}"]
        found |= dict.fromkeys(names, traits)
    return found


def output_of(name, jaxbake, registry):
    exit_code, line = RUNS[name]
    # A later rule refuses the NCCL of the one lock with a separate torch. This is the test's copy.
    separate = Path("images/cuda12.8-py3.12-torch2.3.1/lock.json")
    separate.write_text(separate.read_text().replace("2.27.5", "2.28.9"))
    places = {"catalog": V1 / "catalog.json", "gpu": GPU_REPORT, "cpu": CPU_REPORT}
    words = [word.format(repository=registry.repository, **places) for word in line.split()]
    return json.loads(jaxbake(*words, exit_code=exit_code).stdout)


def make(makefile, *arguments):
    """The words that make gives to jaxbake, or with -n the recipe."""
    command = ["make", "-s", "-f", makefile, "-o", ".venv/has-jaxbake", "JAXBAKE=echo", *arguments]
    only_path = {"PATH": os.environ["PATH"]}
    run = subprocess.run(command, cwd=ROOT, env=only_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout.split()


def matrix_keys():
    schema = pkgutil.resolve_name("jaxbake.matrix:matrix_schema")()
    parts = {"top": schema} | {name.lower(): part for name, part in schema["$defs"].items()}
    return {name: list(part.get("properties", ())) for name, part in parts.items()}


def verifier(*arguments):
    command = [sys.executable, ROOT / "images/verify", *arguments]
    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(command, env=no_gpu, capture_output=True, text=True)


def dockerfile_settings(jaxbake, project):
    jaxbake("lock", "--id", DEFAULT)
    text = (project / "images" / DEFAULT / "Dockerfile").read_text().replace("\\\n", " ")
    return {
        word: re.findall(r'([\w.-]+)="', " ".join(re.findall(rf"(?m)^{word} .*", text)))
        for word in ("LABEL", "ENV")
    }


def test_commands_flags_and_arguments(main, monkeypatch):
    current = commands(main, monkeypatch)
    assert not missing(INTERFACE["commands"], current)
    for name, released in INTERFACE["commands"].items():
        added = current[name].keys() - released.keys()
        assert all("optional" in current[name][each] for each in added), name


@pytest.mark.parametrize("name", RUNS)
def test_json_fields(name, jaxbake, registry):
    assert_fields(name, output_of(name, jaxbake, registry))


def test_json_fields_of_build_push_and_verify(capsys):
    internals.print_build_json()
    document = json.loads(capsys.readouterr().out)
    assert_fields("build", document)
    assert_fields("push", document)
    assert_fields("verify", internals.stored_report(f"sha256:{GPU_REPORT.parent.name}"))


@pytest.mark.parametrize("makefile", ["Makefile", "templates/project.mk"])
@pytest.mark.parametrize("target", INTERFACE["make"]["targets"])
def test_make_targets_and_variables(makefile, target):
    released = INTERFACE["make"]["targets"][target]
    words = make(makefile, target, *released["variables"])
    assert words[0] == released["gives"][0]
    assert not missing(released["gives"], words)


def test_make_targets_of_a_clone():
    for target in INTERFACE["make"]["in_a_clone"]:
        assert make("Makefile", "-n", "-o", ".venv/has-dev", "MAKE=echo", target)
    assert "chosen" in make("Makefile", "-n", "-B", "PYTHON=chosen", ".venv/has-dev")


def test_matrix_keys():
    assert not missing(INTERFACE["matrix"], matrix_keys())


def test_environment_variables_are_still_named_in_the_code():
    files = [*ROOT.glob("builder/**/*.py"), *ROOT.glob("templates/github/**/*.yaml")]
    text = "".join(file.read_text() for file in files)
    read = re.findall(r'(?:"|vars\.|secrets\.)([A-Z_]+)(?:"| [|}])', text)
    assert not missing(INTERFACE["environment"], read)


def test_labels_and_variables_of_an_image(jaxbake, project):
    found = dockerfile_settings(jaxbake, project)
    assert not missing(INTERFACE["labels"]["from_lock"], found["LABEL"])
    assert not missing(INTERFACE["image_environment"], found["ENV"])
    # A build adds the others. `assert_labels` checks a built image.
    text = "".join(file.read_text() for file in ROOT.glob("builder/**/*.py"))
    assert not missing(INTERFACE["labels"]["from_build"], re.findall(r'"([\w.-]+)"', text))


@pytest.mark.parametrize("form", INTERFACE["tags"])
def test_tag_names(form):
    released = INTERFACE["tags"][form]
    report = {"cpu": CPU_REPORT, "gpu": GPU_REPORT}[released["report"]]
    tags = internals.tags_earned(f"sha256:{report.parent.name}", released["labels"])
    assert tags == released["tags"]


def test_the_tag_of_a_cell_with_torch(jaxbake):
    released = INTERFACE["picked_tag"]
    run = jaxbake("pick", "--gpu", "A100", "--driver", "570.86.15", "--id", released["id"])
    assert run.stdout.strip() == released["reference"]


def test_exit_codes(jaxbake, monkeypatch):
    codes = INTERFACE["exit_codes"]
    jaxbake("--version", exit_code=codes["fine"])
    jaxbake("lock", "--check", exit_code=codes["check failed"])
    jaxbake("plan", "--cuda", "7.5", exit_code=codes["bad input"])
    jaxbake("plan", "--no-such-flag", exit_code=codes["bad input"])
    jaxbake("verify", "image", exit_code=codes["trouble outside"])

    class Interrupting:
        def __getattr__(self, _):
            raise KeyboardInterrupt

    monkeypatch.setattr(sys, "stdin", Interrupting())
    jaxbake("doctor", "-", exit_code=codes["interrupted"])


def test_the_script_in_images():
    released = INTERFACE["jaxbake-verify"]
    assert not missing(released["flags"], re.findall(r"--[\w-]+", verifier("--help").stdout))
    assert verifier("--no-such-flag").returncode == released["exit_codes"]["bad input"]
    run = verifier("--json", "--require-gpu", "--only", "gpu-envelope")
    assert run.returncode == released["exit_codes"]["trouble outside"]
    lock = V1 / "project/images" / DEFAULT / "lock.json"
    run = verifier("--json", "--lock", lock, "--only", "packages")
    assert run.returncode == released["exit_codes"]["check failed"]
    assert_fields("jaxbake-verify", json.loads(run.stdout))


@pytest.mark.parametrize("name", INTERFACE["functions"])
def test_documented_functions(name):
    inspect.signature(pkgutil.resolve_name(name)).bind(*INTERFACE["functions"][name])
