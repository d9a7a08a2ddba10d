"""`job`: the Kubernetes form against its schema, and the Slurm form as a shell runs it."""

import json
import os
import shutil
import subprocess

import kubernetes_validate
import pytest
import yaml

from support.programs import conda_programs
from support.releases import MadeUpImage, gpu_report

pytestmark = [pytest.mark.docker, pytest.mark.network]

IMAGE = MadeUpImage.of()
# Slurm and a GPU are not to be had. Each stand-in logs its call; the runtimes print the report.
STAND_IN = """#!/bin/bash
echo "${0##*/} $* |$APPTAINER_CACHEDIR$ENROOT_CACHE_PATH|$APPTAINERENV_CUDA_VISIBLE_DEVICES" >>calls
case "${0##*/} $1" in
  sbatch*) SLURM_JOB_ID=7 CUDA_VISIBLE_DEVICES=2,3 bash "${@: -1}" ;;
  "apptainer pull" | "enroot import") touch "${@: -2:1}" ;;
  *) cat made-up.json ;;
esac
"""


@pytest.fixture
def job(shelf):
    shelf.push(IMAGE, "candidate")
    return lambda *flags: shelf.jaxbake("job", f"{shelf.repository}:candidate", "--for", *flags)


@pytest.mark.parametrize(
    ("flags", "selector"),
    [
        ((), None),
        (
            ("--gpu", "h100"),
            {"nvidia.com/gpu.compute.major": "9", "nvidia.com/gpu.compute.minor": "0"},
        ),
        (("--gpu", "NVIDIA-A100-SXM4-80GB"), {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB"}),
        (("--node-selector", "a.org/gpu=true", "--pull-secret", "login"), {"a.org/gpu": "true"}),
    ],
)
def test_the_kubernetes_job_is_valid_and_names_the_digest(shelf, job, flags, selector):
    document = yaml.safe_load(job("kubernetes", "--namespace", "123", *flags).stdout)
    kubernetes_validate.validate(document, kubernetes_validate.utils.latest_version(), strict=True)
    pod = document["spec"]["template"]["spec"]
    assert pod.get("nodeSelector") == selector
    assert pod["containers"][0]["image"] == shelf.held()["candidate"]
    assert pod["containers"][0]["command"][-2:] == ["--fingerprint", IMAGE.fingerprint]
    # Any other would hide the image's own value from the check that judges it.
    assert [each["name"] for each in pod["containers"][0]["env"]] == ["NVIDIA_DISABLE_REQUIRE"]


@pytest.mark.skipif(not shutil.which("kubectl"), reason="kubectl's own parser is the judge")
def test_kubectl_reads_each_value_as_text(shelf, job):
    words = ["y", "N", "off", "Null", "09", "0o7", "0x1F", "1e3", "1_0", "1.10", "2025-01-02"]
    flags = [f"--node-selector={word}={word}" for word in words]
    text = job("kubernetes", "--namespace", "n", "--pull-secret", "1e3", *flags).stdout
    command = ["kubectl", "label", "--local", "--filename=-", "--output=json", "a=b"]
    # Some builds ask a cluster for its version first. It must not be the developer's.
    command += [
        f"--kubeconfig={os.devnull}",
        f"--server=http://{shelf.repository.partition('/')[0]}",
    ]
    read = json.loads(subprocess.check_output(command, input=text, text=True))
    pod = read["spec"]["template"]["spec"]
    assert pod["nodeSelector"] == {word: word for word in words}
    assert (read["metadata"]["namespace"], pod["imagePullSecrets"]) == ("n", [{"name": "1e3"}])


@pytest.mark.parametrize("runtime", ["apptainer", "pyxis"])
def test_the_slurm_script_pulls_once_on_the_login_node_and_leaves_a_report(
    shelf, job, tmp_path, runtime
):
    flags = ("--runtime", runtime, "--gpu", "H100", "--partition", "gpu", "--account", "lab")
    scratch = tmp_path / "my $scratch's"
    script = tmp_path / "verify.sh"
    for more in ((), ("--scratch", scratch)):
        script.write_text(job("slurm", *flags, *more).stdout)
        subprocess.run(
            [conda_programs("shellcheck") / "shellcheck", "-Swarning", script], check=True
        )
    for line in ("--partition=gpu", "--account=lab", "--gres=gpu:h100:1"):
        assert f"\n#SBATCH {line}\n" in script.read_text()

    (tmp_path / "made-up.json").write_text(json.dumps(gpu_report(IMAGE.fingerprint)))
    for program in ("sbatch", "srun", "apptainer", "enroot"):
        (tmp_path / program).write_text(STAND_IN)
        (tmp_path / program).chmod(0o755)

    def run(**variables):
        path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        return subprocess.run(["bash", script], cwd=tmp_path, env=path | variables).returncode

    assert run(SLURM_JOB_ID="6") == 3
    assert (run(), run()) == (0, 0)
    pull, _, verify, *again = (tmp_path / "calls").read_text().splitlines()
    assert shelf.held()["candidate"].partition("@")[2] in pull
    assert f"|{scratch}/jaxbake/cache|" in pull
    assert f"--require-gpu --fingerprint {IMAGE.fingerprint}" in verify
    assert "docker://" not in verify
    assert runtime == "pyxis" or verify.endswith("|2,3")
    assert len(again) == 2
    [report] = tmp_path.glob("verify-*-h100-7.json")
    assert shelf.jaxbake("attest", shelf.held()["candidate"], report).returncode == 0


@pytest.mark.parametrize(
    ("flags", "code", "reason"),
    [
        (("slurm", "--partition", "gpu\nrm -rf x"), 2, "--partition"),
        (("slurm", "--namespace", "ml"), 2, "for kubernetes"),
        (("slurm", "--gpu", "sm_90"), 2, "--gres"),
        (("kubernetes", "--node-selector", "gpu"), 2, "--node-selector"),
        (("kubernetes", "--gpu", "H1000"), 2, "H100"),
        (("kubernetes", "--gpu", "B200"), 1, "not for that GPU"),
    ],
)
def test_a_job_that_could_not_work_is_not_printed(job, flags, code, reason):
    run = job(*flags)
    assert (run.returncode, run.stdout, reason in run.stderr) == (code, "", True)
