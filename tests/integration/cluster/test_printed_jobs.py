"""What `job` prints, and what it refuses."""

import json
import os
import shutil
import subprocess
from dataclasses import replace

import kubernetes_validate
import pytest
import yaml

from jaxbake.oci.image import Image
from jaxbake.oci.registry.repository import Repository
from jaxbake.publish.index import index_of
from jaxbake.publish.references import get_remote
from jaxbake.spec.labels import CELL_LABEL
from support.internals import push_image
from support.programs import conda_programs
from support.releases import MadeUpImage, gpu_report
from support.squashed import squash

pytestmark = pytest.mark.network

IMAGE = MadeUpImage.of()
AMD64 = {"kubernetes.io/arch": "amd64"}
# Pyxis and Enroot are in no package index. These stand in for them and for the Slurm around them.
STAND_IN = """#!/bin/bash
echo "${0##*/} $* | $(umask) $ENROOT_CACHE_PATH $ENROOT_TEMP_PATH|" $(compgen -e) >>calls
case "${0##*/} $1" in
  sbatch*) SLURM_JOB_ID=7 SLURM_JOB_NODELIST='n[1-2]' bash "${@: -1}" ;;
  "enroot import") touch "${@: -2:1}" ;;
  scontrol*) [ "$2" = node ] && echo " NodeAddr=192.0.2.1 NodeHostName=n1" || printf 'n1\\nn2\\n' ;;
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
        ((), {}),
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
    assert pod["nodeSelector"] == AMD64 | selector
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
    assert pod["nodeSelector"] == AMD64 | {word: word for word in words}
    assert (read["metadata"]["namespace"], pod["imagePullSecrets"]) == ("n", [{"name": "1e3"}])


def test_across_nodes_it_is_an_indexed_job_with_a_headless_service(job):
    flags = ["--nodes=4", "--count=8", "--namespace=ml", "--runtime-class=nvidia"]
    flags += ["--toleration=spot", "--toleration=team=ml:NoExecute", "--resource=rdma/ib=1"]
    flags += ["--annotation=k8s.v1.cni.cncf.io/networks=ib", "--env=NCCL_ALGO=$(A)"]
    service, indexed = documents = list(yaml.safe_load_all(job("kubernetes", *flags).stdout))
    for document in documents:
        version = kubernetes_validate.utils.latest_version()
        kubernetes_validate.validate(document, version, strict=True)
        assert document["metadata"]["namespace"] == "ml"
    spec, name = indexed["spec"], service["metadata"]["name"]
    pod = spec["template"]["spec"]
    [container] = pod["containers"]
    assert (service["spec"]["clusterIP"], pod["subdomain"]) == ("None", name)
    assert (spec["completionMode"], spec["completions"], spec["parallelism"]) == ("Indexed", 4, 4)
    assert container["command"][-2:] == ["--coordinator", f"{name}-0.{name}:29400"]
    assert container["resources"]["limits"] == {
        "nvidia.com/gpu": 8,
        "memory": "16Gi",
        "rdma/ib": "1",
    }
    assert {"name": "NCCL_ALGO", "value": "$$(A)"} in container["env"]
    assert spec["template"]["metadata"] == {"annotations": {"k8s.v1.cni.cncf.io/networks": "ib"}}
    assert pod["tolerations"][1:] == [
        {"key": "spot", "operator": "Exists"},
        {"key": "team", "operator": "Equal", "value": "ml", "effect": "NoExecute"},
    ]


@pytest.mark.parametrize("runtime", ["apptainer", "pyxis"])
def test_shellcheck_finds_nothing_in_a_script(job, tmp_path, runtime):
    variants = [(), ("--nodes=2", "--no-gpu", "--scratch", tmp_path / "my $scratch's")]
    scripts = [tmp_path / f"{number}.sh" for number in range(len(variants))]
    for script, flags in zip(scripts, variants, strict=True):
        script.write_text(job("slurm", "--runtime", runtime, *flags).stdout)
    subprocess.run([conda_programs("shellcheck") / "shellcheck", "-Swarning", *scripts], check=True)


@pytest.mark.parametrize(
    ("gres", "is_lost"), [("gpu:a:4", False), ("gpu:a", True), ("gpu:14", True)]
)
def test_a_count_that_gres_overrides_is_pointed_out(job, gres, is_lost):
    run = job("slurm", "--count", "4", "--gres", gres)
    assert f"\n#SBATCH --gres={gres}\n" in run.stdout
    assert ("--count 4 has no effect" in run.stderr) == is_lost


@pytest.mark.parametrize("nodes", [1, 2])
def test_under_pyxis_nothing_of_the_site_spoils_the_run(shelf, job, tmp_path, nodes):
    flags = ("--runtime", "pyxis", "--gpu", "H100", "--partition", "gpu", "--account", "lab")
    (script := tmp_path / "verify.sh").write_text(job("slurm", *flags, "--nodes", nodes).stdout)
    for line in ("--partition=gpu", "--account=lab", "--gres=gpu:h100:1", f"--nodes={nodes}"):
        assert f"\n#SBATCH {line}\n" in script.read_text()
    (tmp_path / "made-up.json").write_text(json.dumps(gpu_report(IMAGE.fingerprint)))
    for program in ("sbatch", "srun", "scontrol", "enroot"):
        (tmp_path / program).write_text(STAND_IN)
        (tmp_path / program).chmod(0o755)
    spoiling = {"CUDA_ROOT", "CUDA_HOME", "PYTHONPATH", "XLA_FLAGS", "JAX_PLATFORM_NAME"}
    needed = {"CUDA_VISIBLE_DEVICES", "NCCL_IB_HCA"}

    def run(**variables):
        variables |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SCRATCH": str(tmp_path)}
        variables |= dict.fromkeys(spoiling | needed, "0")
        return subprocess.run(["bash", script], cwd=tmp_path, env=variables, umask=0o77).returncode

    assert run(SLURM_JOB_ID="6") == 3
    assert (run(), run()) == (0, 0)
    calls = (tmp_path / "calls").read_text().splitlines()
    [pull] = (call for call in calls if call.startswith("enroot"))
    assert shelf.held()["candidate"].partition("@")[2] in pull
    assert f"| 0022 {tmp_path}/jaxbake/cache |" in pull
    assert f"--require-gpu --fingerprint {IMAGE.fingerprint}" in calls[-1]
    assert ("--nodes 2 --coordinator 192.0.2.1:20007" in calls[-1]) == (nodes == 2)
    assert (spoiling | needed) & set(calls[-1].split()) == needed
    [report] = tmp_path.glob("verify-*-h100*-7.json")
    assert shelf.jaxbake("attest", shelf.held()["candidate"], report).returncode == 0


def test_a_tag_with_two_platforms_gives_the_image_that_fits(shelf):
    digests = {}
    for platform in ("amd64", "arm64"):
        image = Image(f"linux/{platform}", {"Labels": IMAGE.labels})
        digests[platform] = push_image(image, f"{shelf.repository}:{platform}").digest
    with Repository(shelf.repository, writable=True) as repository:
        repository.set_tag("both", index_of(get_remote(repository, tag) for tag in digests))

    def job(*flags):
        return shelf.jaxbake("job", f"{shelf.repository}:both", *flags)

    for flag, platform in (("--gpu=GH200", "arm64"), ("--platform=x86_64", "amd64")):
        pod = yaml.safe_load(job("--for=kubernetes", flag).stdout)["spec"]["template"]["spec"]
        assert pod["containers"][0]["image"].endswith(digests[platform])
        assert pod["nodeSelector"]["kubernetes.io/arch"] == platform
    assert digests["arm64"] in job("--for=slurm", "--platform=arm64").stdout
    unchosen = job("--for=slurm")
    assert (unchosen.returncode, "--platform" in unchosen.stderr) == (2, True)


def test_a_file_needs_no_registry_and_vouches_for_itself(jaxbake, tiny_image, tmp_path):
    sif, squashfs = (squash(tiny_image, tmp_path / name, "lz4") for name in ("a b.sif", "c.sqsh"))
    for reference, starter in (
        (sif.name, "apptainer exec"),
        (f"squashfs:{squashfs}", "--container-image"),
    ):
        script = jaxbake("job", "--for=slurm", reference, "--gpu=H100").stdout
        assert starter in script
        assert f"--job-name=verify-{tiny_image.fingerprint[7:19]}-h100\n" in script
        assert "--fingerprint" not in script
        assert "docker://" not in script

    (tmp_path / "cut.sqsh").write_bytes(squashfs.read_bytes()[:50_000])
    (tmp_path / "text.sif").write_text("no image")
    squash(replace(tiny_image, config={}), tmp_path / "foreign.sif", "lz4")
    for arguments, code, reason in (
        (("--for=slurm", "cut.sqsh"), 2, "damaged or cut short"),
        (("--for=slurm", "text.sif"), 2, "no SIF or squashfs"),
        (("--for=slurm", "foreign.sif"), 2, "no image that jaxbake wrote"),
        (("--for=slurm", "absent.sif"), 2, "No such file"),
        (("--for=slurm", "sif:~no-such-user/a"), 2, "No such file"),
        (("--for=slurm", "."), 2, "Is a directory"),
        (("--for=slurm", sif, "--runtime=pyxis"), 2, "cannot run a SIF"),
        (("--for=slurm", sif, "--platform=arm64"), 2, "is an amd64 image"),
        (("--for=slurm", sif, "--gpu=GH200"), 2, "cannot start on a GH200"),
        (("--for=slurm", sif, "--gpu=B200"), 1, "not for that GPU"),
        (("--for=kubernetes", sif), 2, "from a registry"),
    ):
        run = jaxbake("job", *arguments)
        assert (run.returncode, run.stdout) == (code, ""), run
        assert reason in " ".join(run.stderr.split())


@pytest.mark.parametrize(("platform", "machine"), [("amd64", "x86_64"), ("arm64", "aarch64")])
def test_a_cells_name_does_not_decide_a_files_platform(jaxbake, tmp_path, platform, machine):
    labels = IMAGE.labels | {CELL_LABEL: "cuda12.8-port-to-arm64"}
    file = squash(Image(f"linux/{platform}", {"Labels": labels}), tmp_path / "a.sqsh", "lz4")
    assert f'[ "$(uname -m)" = {machine} ]' in jaxbake("job", "--for=slurm", file).stdout


@pytest.mark.parametrize(
    ("labels", "flags", "reason"),
    [
        ({"jaxbake.verifies-nodes": None}, (), "jaxbake-verify is too old"),
        ({"jaxbake.versions": "jax=0.2.21"}, (), "0.2.26 or later"),
        ({"jaxbake.versions": "jax=0.4.13"}, ("--no-gpu",), "0.4.22 or later"),
    ],
)
def test_an_image_that_is_too_old_still_gets_a_job_for_one_node(shelf, labels, flags, reason):
    kept = {name: text for name, text in (IMAGE.labels | labels).items() if text is not None}
    command = ("job", "--for=slurm", shelf.push(replace(IMAGE, labels=kept)), *flags)
    assert shelf.jaxbake(*command).returncode == 0
    refused = shelf.jaxbake(*command, "--nodes=2")
    assert (refused.returncode, reason in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("flags", "code", "reason"),
    [
        (("slurm", "--partition", "gpu\nrm -rf x"), 2, "--partition"),
        (("slurm", "--namespace", "ml"), 2, "for kubernetes"),
        (("slurm", "--toleration", "spot"), 2, "for kubernetes"),
        (("slurm", "--nodes", "0"), 2, "--nodes"),
        (("slurm", "--nodes", "2", "--min-bandwidth", "nan"), 2, "--min-bandwidth"),
        (("slurm", "--min-bandwidth", "20"), 2, "Add --nodes"),
        (("slurm", "--env", "A=1\nB"), 2, "--env"),
        (("slurm", "--no-gpu", "--gpu", "H100"), 2, "--no-gpu"),
        (("kubernetes", "--toleration", "team=ml:Never"), 2, "--toleration"),
        (("kubernetes", "--node-selector", "kubernetes.io/arch=arm64"), 2, "cannot start"),
        (("slurm", "--gpu", "sm_90"), 2, "--gres"),
        (("kubernetes", "--node-selector", "gpu"), 2, "--node-selector"),
        (("kubernetes", "--gpu", "H1000"), 2, "H100"),
        (("kubernetes", "--gpu", "B200"), 1, "not for that GPU"),
    ],
)
def test_a_job_that_could_not_work_is_not_printed(job, flags, code, reason):
    run = job(*flags)
    assert (run.returncode, run.stdout, reason in run.stderr) == (code, "", True)
