"""The recipes for Jupyter and a dev container, on the real Python and JupyterLab."""

import json
import re
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from uuid import uuid4

import pytest

from jaxbake.render.store import stored_locks, write_cell
from jaxbake.resolve.plan import plan_cells
from support.bases import own_base
from support.images import run_in
from support.registry import free_port
from support.small_project import ROOT, SmallProject, default_lock

pytestmark = [pytest.mark.docker, pytest.mark.network, pytest.mark.exhaustive]

RECIPES = (ROOT / "docs/recipes.md").read_text()
# It runs beside the server, as the same user, and finds the token as `jupyter server list` does.
CLIENT = """
import json, time, urllib.request, websocket
from jupyter_server.serverapp import list_running_servers
while not (servers := list(list_running_servers())):
    time.sleep(0.2)
address, token = "127.0.0.1:8888", f"token={servers[0]['token']}"
def ask(path, data=None):
    return urllib.request.urlopen(f"http://{address}/{path}?{token}", data).read()
assert b"JupyterLab" in ask("lab")
kernel = json.loads(ask("api/kernels", b"{}"))["id"]
socket = websocket.create_connection(f"ws://{address}/api/kernels/{kernel}/channels?{token}")
code = "import getpass; open('saved', 'w').close(); print(getpass.getuser())"
header = {"msg_id": "1", "msg_type": "execute_request", "version": "5.3"}
content = {"code": code, "silent": False}
socket.send(json.dumps({"header": header, "parent_header": {}, "metadata": {}, "content": content}))
while (reply := json.loads(socket.recv()))["msg_type"] not in ("stream", "error"):
    pass
print(reply["content"]["text"], end="")
"""


@pytest.fixture(scope="module", params=["packages", "conda"])
def lab(request, docker_client, bootstrap, tmp_path_factory):
    """JupyterLab from its wheels, and from conda-forge."""
    with own_base(docker_client, bootstrap) as base:
        entry = {request.param: ["jupyterlab"]}
        project = SmallProject.create(tmp_path_factory.mktemp("lab"), entry, base=base)
        [cell] = project.matrix.cells
        [lock] = stored_locks(project.matrix, [cell]).values()
        real = replace(cell, find_links=(), base=None)
        [planned] = plan_cells([real], {cell.id: default_lock()})
        more = [wheel for wheel in planned.lock.main.wheels if wheel.name not in lock.main.versions]
        main = lock.main.model_copy(update={"wheels": (*lock.main.wheels, *more)})
        changes = {"main": main, "conda": planned.lock.conda}
        write_cell(project.matrix, lock.model_copy(update=changes))
        yield project.build(docker_client, "--no-gpu").image


def output(*command, **options):
    run = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


@contextmanager
def removed(container):
    try:
        yield container
    finally:
        output("docker", "rm", "--force", container)


@pytest.mark.parametrize(
    ("user", "name"), [("12345:12345", "uid_12345"), ("0:0 --read-only --tmpfs /tmp", "root")]
)
def test_jupyter_lab_runs_a_kernel_for_any_uid(lab, tmp_path, user, name):
    tmp_path.chmod(0o777)
    [command] = re.findall(r"```sh\n(docker run[^`]*jupyter lab.*)\n```", RECIPES)
    container = f"lab-{uuid4().hex}"
    for written, ours in {
        "--rm --gpus all": f"--detach --name {container}",
        '"$(id -u):$(id -g)"': user,
        ":8888:": f":{free_port()}:",
        "IMAGE": lab.id,
    }.items():
        assert written in command
        command = command.replace(written, ours)
    with removed(container):
        output("sh", "-c", command, cwd=tmp_path)
        assert output("docker", "exec", container, "python", "-c", CLIENT) == f"{name}\n"
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]


def test_python_names_a_user_that_the_image_lacks(docker_client, lab):
    script = "python -c 'import getpass; print(getpass.getuser())'"
    assert run_in(docker_client, lab, script, user="12345", read_only=True).stdout == "uid_12345\n"


def test_the_dev_container_has_the_python_that_it_names(docker_client, base, tmp_path):
    """Docker is asked for what the settings mean, as the dev container tools would ask it."""
    [text] = re.findall(r"```json\n(.*?)```", RECIPES, re.DOTALL)
    image = (
        SmallProject.create(tmp_path, base=base, lean=True).build(docker_client, "--no-gpu").image
    )
    settings = json.loads(text.replace("IMAGE", image.tags[0]))
    python = settings["customizations"]["vscode"]["settings"]["python.defaultInterpreterPath"]
    flags = [*settings["runArgs"], f"--init={settings['init']}", "--entrypoint=sleep"]
    flags += [f"--volume={tmp_path}:/workspaces/own", "--workdir=/workspaces/own"]
    started = output("docker", "run", "--detach", *flags, settings["image"], "infinity")
    with removed(started.strip()) as container:
        script = "command -v python; python -m json.tool matrix.yaml >/dev/null; df -h /dev/shm"
        found = output("docker", "exec", container, "sh", "-ec", script).split()
    assert (found[0], "8.0G" in found) == (python, True)
