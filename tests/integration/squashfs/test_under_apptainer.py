"""The files as Apptainer itself reads them."""

import json
import re
import shlex
import tarfile

import pytest

from jaxbake.oci.export import Output, export_images
from jaxbake.oci.image import Image
from jaxbake.oci.layout import TaggedImage
from jaxbake.progress import Progress
from jaxbake.runtime.choice import open_runtime
from support.programs import conda_programs
from support.small_project import ROOT
from support.squashed import ODD_VALUES, apptainer, layer, squash

pytestmark = [pytest.mark.docker, pytest.mark.network]
CONFIG = {
    "Env": ["PATH=/opt/bin:/usr/bin:/bin", *(f"{name}={it}" for name, it in ODD_VALUES.items())],
    "WorkingDir": "/the app",
    "Entrypoint": ["sh", "-c", 'printf "%s|" "$PWD" "$@"', "sh"],
    "Cmd": ["it's", "$HOME"],
    "Labels": {"note": 'two\n"lines"'},
}


class Said(Progress):
    def __init__(self):
        self.lines = []
        self.note = self.warn = self.lines.append


@pytest.fixture
def image(bootstrap, tmp_path):
    verifier = ROOT / "images/verify"
    files = {f"opt/verify/{it.relative_to(verifier)}": it for it in verifier.rglob("*.py")}
    own = layer(tmp_path, {name: file.read_bytes() for name, file in files.items()})
    return open_runtime(name="docker").store.find(bootstrap.id).append([own], CONFIG)


def variables(ended):
    return dict(each.split("=", 1) for each in ended.stdout.split("\0") if each)


@pytest.mark.parametrize("name", ["a.sif", pytest.param("a.sqsh", marks=pytest.mark.exhaustive)])
def test_the_file_has_the_images_settings(image, tmp_path, name):
    odd_names = ["a.b=1", "UID=1000"]
    image = image.append((), CONFIG | {"Env": [*odd_names, *CONFIG["Env"]]})
    squash(image, tmp_path / name, progress=(said := Said()))
    assert ["a.b, UID" in line for line in said.lines] == [True]
    found = variables(
        apptainer(tmp_path, "exec", "--env=EQUALS=mine", name, "env", "-0", SPACED="the host's")
    )
    expected = ODD_VALUES | {"EQUALS": "mine", "LD_LIBRARY_PATH": "/.singularity.d/libs"}
    assert found.items() >= (expected | {"PWD": str(tmp_path)}).items()
    assert found["PATH"].startswith("/opt/bin:/usr/bin:/bin")
    assert apptainer(tmp_path, "run", name).stdout == "/the app|it's|$HOME|"
    assert apptainer(tmp_path, "run", name, 'a "b"', "$c").stdout == '/the app|a "b"|$c|'
    inspected = json.loads(apptainer(tmp_path, "inspect", "--json", name).stdout)
    assert inspected["data"]["attributes"]["labels"] == CONFIG["Labels"]


def verifier_run(folder, file, *flags):
    """The checks fail, since that Python has no JAX. The report is whole all the same."""
    python = f"--bind={conda_programs('python').parent}:/opt/python"
    command = ["/opt/python/bin/python", "-B", "/opt/verify", "--json"]
    ended = apptainer(folder, "exec", python, *flags, file, *command, status=1)
    return json.loads(ended.stdout)["fingerprint"], ended.stderr


def test_a_report_made_in_the_file_names_the_image(image, tmp_path):
    squash(image, tmp_path / "a.sif")
    binds = ["--bind=/usr/bin/env:/usr/bin/nvidia-smi,/etc:/site/etc"]
    assert verifier_run(tmp_path, "a.sif", *binds) == (image.fingerprint, "")


@pytest.mark.exhaustive
def test_a_child_or_a_covered_stack_claims_no_fingerprint(image, tmp_path):
    squash(image, tmp_path / "a.sif")
    assert verifier_run(tmp_path, "a.sif", "--underlay")[0] == image.fingerprint
    fingerprint, said = verifier_run(tmp_path, "a.sif", "--bind=/dev/null:/opt/verify/gpu/speed.py")
    assert (fingerprint, "/opt/verify/gpu/speed.py differs" in said) == (None, True)
    recipe = "Bootstrap: localimage\nFrom: a.sif\n%files\n  child.def /usr/bin/added\n"
    (tmp_path / "child.def").write_text(recipe)
    apptainer(tmp_path, "build", "--sandbox", "child", "child.def")
    assert variables(apptainer(tmp_path, "exec", "child", "env", "-0"))["LINES"] == "one\ntwo=2\n"
    for flags in ([], ["--underlay"]):
        fingerprint, said = verifier_run(tmp_path, "child", *flags)
        assert (fingerprint, "was added" in said) == (None, True)


def test_the_documented_line_builds_from_a_layout_of_several_tags(tmp_path):
    [line] = re.findall(r"`(apptainer build [^`]+)`", (ROOT / "docs/engines.md").read_text())
    marks = {"mark": b"ours", "bin/sh": {"type": tarfile.SYMTYPE, "linkname": "none"}}
    tiny = Image("linux/amd64", CONFIG, (layer(tmp_path, marks),))
    tagged = TaggedImage(tiny.pack(Progress()), ("jax:one", "jax:two"))
    export_images([tagged], Output("oci", tmp_path / "layout"), said := Said())
    [digest] = re.findall(r"sha256:\w+", " ".join(said.lines))
    words = shlex.split(line.replace("DIR", "layout").replace("DIGEST", digest))
    apptainer(tmp_path, *words[1:])
    apptainer(tmp_path, "build", "--sandbox", "unpacked", words[2])
    assert (tmp_path / "unpacked/mark").read_bytes() == b"ours"
