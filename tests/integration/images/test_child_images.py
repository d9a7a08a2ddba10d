"""pip and uv in a child of the real CUDA 12.3 image, offered small made-up wheels."""

import json
import shlex
import shutil

import pytest
from uv import find_uv_bin

from support.images import get_image, remove_image, run_in
from support.small_project import ROOT
from support.wheels import make_wheel

pytestmark = [pytest.mark.docker, pytest.mark.network, pytest.mark.real_wheels]

# A made-up package -> what it requires, and the release of that on offer.
GREEDY = {
    "wants-cudnn": ("nvidia-cudnn-cu12", "9.11.0.98"),
    "wants-cudnn-13": ("nvidia-cudnn-cu13", "9.12.0.46"),
    "wants-jaxlib": ("jaxlib", "0.7.0"),
}
OFFLINE = "--no-index --find-links /given"
INSTALLERS = {"pip": "pip install", "uv": "uv pip install"}
STEPS = {
    **{
        f"{tool} {name}": f"{command} {OFFLINE} {name}"
        for tool, command in INSTALLERS.items()
        for name in GREEDY
    },
    "pip harmless": f"pip install {OFFLINE} harmless-one",
    "uv harmless": f"uv pip install {OFFLINE} harmless-two",
    "whole": "jaxbake-verify --only packages,cuda-major,ownership",
    "pip lifted": f"env -u PIP_CONSTRAINT pip install {OFFLINE} --dry-run wants-jaxlib",
    "uv lifted": f"env -u UV_CONSTRAINT uv pip install {OFFLINE} --dry-run wants-jaxlib",
    "uv sync": f"cp -r /given/project /tmp && cd /tmp/project && uv sync {OFFLINE}",
    "one pin lifted": "sed -i '/^jaxlib==/d' $PIP_CONSTRAINT"
    f" && uv pip install {OFFLINE} --dry-run wants-jaxlib",
}
RUN_STEPS = """
import json, subprocess, sys
steps = json.loads(sys.argv[1])
runs = {n: subprocess.run(c, shell=True, capture_output=True, text=True) for n, c in steps.items()}
print(json.dumps({n: [run.returncode, run.stdout + run.stderr] for n, run in runs.items()}))
"""
# It hands over a finished wheel, so that the build needs no index.
BACKEND = """
import glob, shutil
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    [wheel] = glob.glob("*.whl")
    shutil.copy(wheel, wheel_directory)
    return wheel
"""


@pytest.fixture(scope="module")
def outcomes(docker_client, real_image, tmp_path_factory):
    """Step -> (exit status, output), all in one container and in order."""
    given = tmp_path_factory.mktemp("given")
    for name, (needed, version) in GREEDY.items():
        make_wheel(given, name, "1.0", [f"{needed}>={version}"])
        make_wheel(given, needed, version)
    for name in ("harmless-one", "harmless-two"):
        make_wheel(given, name, "1.0", ["jax>=0.4", "numpy"])
    (given / "project").mkdir()
    project = '[project]\nname = "mine"\nversion = "1"\ndependencies = ["wants-jaxlib"]\n'
    (given / "project/pyproject.toml").write_text(project)
    volumes = [f"{given}:/given:ro", f"{find_uv_bin()}:/usr/local/bin/uv:ro"]
    command = shlex.join(["python", "-c", RUN_STEPS, json.dumps(STEPS)])
    return json.loads(run_in(docker_client, real_image, command, volumes=volumes).stdout)


@pytest.mark.parametrize("name", GREEDY)
@pytest.mark.parametrize(("tool", "conflict"), [("pip", "conflict"), ("uv", "No solution")])
def test_what_would_move_the_stack_conflicts(outcomes, tool, conflict, name):
    status, output = outcomes[f"{tool} {name}"]
    assert status == 1
    assert conflict in output
    assert GREEDY[name][0] in output


def test_other_packages_install_and_the_stack_is_whole(outcomes):
    for step in ("pip harmless", "uv harmless", "whole"):
        assert outcomes[step][0] == 0, outcomes[step][1]
    assert "2 more are added" in outcomes["whole"][1]


@pytest.mark.parametrize("step", ["pip lifted", "uv lifted", "one pin lifted", "uv sync"])
def test_the_documented_ways_past_the_constraints(outcomes, step):
    status, output = outcomes[step]
    assert status == 0, output
    assert "jaxlib-0.7.0" in output.replace("==", "-")


def test_the_documented_dockerfile_adds_a_project_alone(docker_client, real_image, tmp_path):
    make_wheel(tmp_path, "mine", "1.0", ["on-no-index"])
    (tmp_path / "backend.py").write_text(BACKEND)
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    (tmp_path / "pyproject.toml").write_text(system)
    shutil.copy(ROOT / "docs/child.Dockerfile", tmp_path / "Dockerfile")
    built, events = docker_client.images.build(
        path=str(tmp_path), buildargs={"BASE": real_image.id}, network_mode="none", forcerm=True
    )
    try:
        assert "inspected" in "".join(event.get("stream", "") for event in events)
        child = get_image(docker_client, built.id)
        script = "cd /; python -c 'import mine; print(mine.__version__)'"
        assert run_in(docker_client, child, script).stdout == "1.0\n"
    finally:
        remove_image(docker_client, built.id)
