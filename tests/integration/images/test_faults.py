"""A real image, broken in child images. Each fails with no GPU, names the culprit, gets no tag.

A fault marked `relock` also rewrites the lock to match, as if jaxbake had locked that mistake,
so the comparison with the lock cannot be what catches it.
"""

import json
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial

import pytest

from released.internals import tags_earned
from support.images import derived_image, run_in
from support.native import cuda_library, driver_files, driver_variables, gpu
from support.real_images import verified
from support.real_packages import real_wheel
from support.wheels import make_wheel

pytestmark = [pytest.mark.docker, pytest.mark.real_wheels, pytest.mark.network]

SITE = "/opt/python/lib/python3.12/site-packages"
CUDART = f"{SITE}/nvidia/cuda_runtime/lib/libcudart.so.12"
PLUGIN = ("jax-cuda12-plugin", "jax-cuda12-pjrt")
# A whole run reaches these after hashing every library. Without --exhaustive they run alone.
LATE = ("plugin", "toolchain", "libraries", "cpu", "architectures", "fallback")
NVCC = f"{SITE}/nvidia/cuda_nvcc"
# pip would move an old version's folders aside, which on a layered file system copies them.
INSTALL = """python - <<'END'
import importlib.metadata, os
for wheel in os.listdir("/wheels"):
    for old in list(importlib.metadata.distributions(name=wheel.split("-")[0])):
        for file in old.files:
            if file.name != "__init__.py" or file.size:  # NVIDIA's wheels share the empty ones
                file.locate().unlink(missing_ok=True)
END
find /opt/python/lib/python3.12/site-packages/*.dist-info -type d -empty -delete
PIP_CONSTRAINT= pip install --no-index --no-deps --no-compile /wheels/* && rm -r /wheels"""
EDIT_LOCK = """python - <<'END'
import json, importlib.metadata, pathlib
path = pathlib.Path("/opt/jaxbake/lock.json")
lock = json.loads(path.read_text())
{}
path.write_text(json.dumps(lock))
END
"""
RELOCK = EDIT_LOCK.format(
    "for each in lock['main']['wheels']: each['version'] = importlib.metadata.version(each['name'])"
)


def name_gpu(name, capability):
    return EDIT_LOCK.format(
        f'lock["gpus"] = [dict(name="{name}", compute_capability="{capability}")]'
    )


@dataclass(frozen=True)
class Fault:
    check: str
    culprits: tuple[str, ...]
    script: str = "true"
    env: str = ""
    wheels: tuple[str, ...] = ()
    made_up: dict = field(default_factory=dict)  # (name, version) -> soname; real cuDNN is 700 MB
    relock: bool = False


FAULTS = {
    "cudnn of another major": Fault(
        "packages",
        ("nvidia-cudnn-cu12 8.9.7.29",),
        made_up={("nvidia-cudnn-cu12", "8.9.7.29"): "libcudnn.so.8"},
    ),
    "cudnn of another major, locked": Fault(
        "plugin",
        ("cudnn",),
        made_up={("nvidia-cudnn-cu12", "8.9.7.29"): "libcudnn.so.8"},
        relock=True,
    ),
    "two cudnn wheels own one file": Fault(
        "ownership",
        ("nvidia-cudnn-cu11", "libcudnn.so.9"),
        made_up={("nvidia-cudnn-cu11", "9.1.0.70"): "libcudnn.so.9"},
    ),
    "library deleted": Fault(
        "hashes", ("libcudnn_cnn.so.9",), f"rm {SITE}/nvidia/cudnn/lib/libcudnn_cnn.so.9"
    ),
    "library truncated": Fault("hashes", (CUDART,), f"truncate -s 4096 {CUDART}"),
    "library altered": Fault(
        "hashes", (CUDART,), f"echo x | dd of={CUDART} bs=1 seek=300000 conv=notrunc"
    ),
    "shadowed through LD_LIBRARY_PATH": Fault(
        "shadowing",
        ("LD_LIBRARY_PATH", "/usr/local/nvidia/lib/libcudart.so.12"),
        f"mkdir -p /usr/local/nvidia/lib && cp {CUDART} /usr/local/nvidia/lib",
    ),
    "shadowed through LD_PRELOAD": Fault(
        "shadowing",
        ("LD_PRELOAD", "/opt/old.so"),
        f"cp {CUDART} /opt/old.so",
        "LD_PRELOAD=/opt/old.so",
    ),
    "plugin removed": Fault(
        "packages", ("jax-cuda12-pjrt",), f"rm -r {SITE}/jax_plugins {SITE}/jax_cuda12_pjrt-*"
    ),
    "plugin out of step, locked": Fault(
        "plugin", ("jax-cuda12-plugin 0.6.1",), wheels=("jax-cuda12-plugin==0.6.1",), relock=True
    ),
    "ptxas missing": Fault("hashes", (f"{NVCC}/bin/ptxas",), f"rm {NVCC}/bin/ptxas"),
    "libdevice missing, and unrecorded": Fault(
        "toolchain",
        ("libdevice.10.bc",),
        f"rm -r {NVCC}/nvvm/libdevice && sed -i /libdevice/d {SITE}/nvidia_cuda_nvcc*/RECORD",
    ),
    "another toolkit through CUDA_ROOT": Fault(
        "toolchain",
        ("CUDA_ROOT", "/opt/other/bin/ptxas"),
        f"mkdir /opt/other && cp -r {NVCC}/bin /opt/other",
        "CUDA_ROOT=/opt/other",
    ),
    "old nvJitLink, locked": Fault(
        "libraries",
        ("nvjitlink", "libcusparse.so.12"),
        wheels=("nvidia-nvjitlink-cu12==12.1.105",),
        relock=True,
    ),
    "cu12 and cu13 together": Fault(
        "cuda-major", ("nvidia-cuda-runtime 13.0.96",), wheels=("nvidia-cuda-runtime==13.0.96",)
    ),
    "NumPy 2 under an old JAX, locked": Fault(
        "cpu",
        ("numpy 2.",),
        wheels=tuple(f"{name}==0.4.25" for name in ("jax", "jaxlib", *PLUGIN)),
        relock=True,
    ),
    "a named GPU that the libraries lack": Fault(
        "architectures", ("libcublas", "K80"), name_gpu("K80", "3.7")
    ),
    "a named GPU that ptxas lacks": Fault("toolchain", ("ptxas", "B200"), name_gpu("B200", "10.0")),
    "a file that only root can read": Fault("permissions", (CUDART,), f"chmod 600 {CUDART}"),
    "kept on the CPU": Fault("environment", ("JAX_PLATFORMS",), env="JAX_PLATFORMS=cpu"),
    "silently on the CPU": Fault("fallback", ("--gpus all",), f"rm {SITE}/jaxbake.pth"),
    "lock removed": Fault("lock", ("/opt/jaxbake/lock.json",), "rm /opt/jaxbake/lock.json"),
    "verifier prints nothing": Fault(
        "verifier", ("jaxbake-verify",), ": >/opt/jaxbake/verify/__main__.py"
    ),
}


def child_image(client, parent, wheels=(), script="true", env=""):
    files = {f"/wheels/{wheel.name}": wheel.read_bytes() for wheel in wheels}
    steps = f"{INSTALL}\n{script}" if wheels else script
    return derived_image(client, parent, files, steps, [f"ENV {env}"] if env else [])


def verdict_on(client, parent, in_full, fault, folder):
    """The level and the failed checks' details."""
    wheels = [real_wheel(requirement) for requirement in fault.wheels]
    for (package, version), soname in fault.made_up.items():
        files = {f"nvidia/cudnn/lib/{soname}": cuda_library(soname, version)}
        wheels.append(make_wheel(folder, package, version, files=files))
    script = RELOCK if fault.relock else fault.script
    with child_image(client, parent, wheels, script, fault.env) as image:
        if fault.check in LATE and not in_full:
            command = f"jaxbake-verify --json --only packages,{fault.check}"
            report = json.loads(run_in(client, image, command).stdout)
        else:
            report = verified(image)
            assert tags_earned(image.fingerprint, image.labels) == []
    failed = [check for check in report["checks"] if check["status"] == "failed"]
    return report["level"], {check["name"]: check["detail"] for check in failed}


@pytest.fixture(scope="module")
def verdicts(request, docker_client, real_image, tmp_path_factory):
    """The selected faults, two at a time: much of each is spent waiting for the daemon."""
    specs = (getattr(item, "callspec", None) for item in request.session.items)
    names = [spec.params["fault_name"] for spec in specs if spec and "fault_name" in spec.params]
    # All end in here: between tests pytest changes os.environ, which the Docker client walks.
    pool = ThreadPoolExecutor(2)
    start = partial(
        pool.submit, verdict_on, docker_client, real_image, request.config.getoption("exhaustive")
    )
    try:
        futures = {name: start(FAULTS[name], tmp_path_factory.mktemp("wheels")) for name in names}
        wait(futures.values())
    finally:
        pool.shutdown(cancel_futures=True)
    return futures


@pytest.mark.parametrize("fault_name", FAULTS)
def test_a_broken_image_fails_names_the_culprit_and_gets_no_tag(verdicts, fault_name):
    fault = FAULTS[fault_name]
    level, failed = verdicts[fault_name].result()
    assert level == "failed"
    assert fault.check in failed, failed
    assert not (fault.relock and "packages" in failed)
    for culprit in fault.culprits:
        assert culprit.lower() in failed[fault.check].lower(), failed[fault.check]


def test_a_child_that_adds_packages_passes_every_check(docker_client, real_image, tmp_path):
    wheels = [
        make_wheel(tmp_path, name, "4.10", ["numpy"], files={"cv2/cv2.abi3.so": name})
        for name in ("opencv-python", "opencv-python-headless")
    ]
    # NVIDIA's base images have a second cudart, which is harmless as long as nothing maps it.
    script = f"mkdir /opt/cudart && cp {CUDART} /opt/cudart && ldconfig /opt/cudart"
    with child_image(docker_client, real_image, wheels, script) as image:
        report = verified(image)
        [tag] = tags_earned(image.fingerprint, image.labels)
    assert tag.startswith("cuda12.3-cudnn9.10-jax0.6.2-py3.12-") and tag.endswith("-candidate")
    for check in report["checks"]:
        runs = check.get("applies", True) and not check["needs_gpu"]
        assert check["status"] == ("passed" if runs else "skipped"), check
    details = {check["name"]: check["detail"] for check in report["checks"]}
    assert "opencv-python-headless" in details["ownership"]
    assert f"{NVCC}/bin/ptxas" in details["compile:H100"]


def test_root_notices_what_only_root_can_read(docker_client, real_image):
    script = f"chmod 700 {NVCC}/bin && jaxbake-verify --only permissions"
    outcome = run_in(docker_client, real_image, script)
    assert outcome.status == 1
    assert f"{NVCC}/bin (mode 700)" in outcome.stdout


def test_no_writable_folder_is_trouble_and_no_verdict(docker_client, real_image):
    outcome = run_in(docker_client, real_image, "jaxbake-verify --json", read_only=True)
    assert outcome.status == 3
    assert "--tmpfs /tmp" in json.loads(outcome.stdout)["trouble"]


def test_a_library_that_the_machine_mounts_is_trouble(docker_client, real_image):
    """FAULTS has the same copy baked into the image."""
    folder = "/usr/local/nvidia/lib64"
    script = f"cp {CUDART} {folder} && jaxbake-verify --json --only shadowing"
    outcome = run_in(docker_client, real_image, script, tmpfs={folder: "exec"})
    assert outcome.status == 3
    assert f"{folder}/libcudart.so.12" in json.loads(outcome.stdout)["trouble"]


def test_a_driver_that_cannot_compute_never_yields_verified(docker_client, real_image):
    files = {f"/usr/local/nvidia/lib64/{name}": data for name, data in driver_files().items()}
    with derived_image(docker_client, real_image, files) as image:
        command = "jaxbake-verify --json --only environment,gpu-envelope,gpu-ready,gpu-jax"
        outcome = run_in(docker_client, image, command, environment=driver_variables(gpu()))
    report = json.loads(outcome.stdout)
    statuses = {check["name"]: check["status"] for check in report["checks"]}
    assert [statuses[name] for name in ("environment", "gpu-envelope", "gpu-ready:0")] == [
        "passed"
    ] * 3
    assert (statuses["gpu-jax:0"], report["level"], outcome.status) == ("failed", "failed", 1)
