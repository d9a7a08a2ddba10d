"""The stand-in driver on made-up hosts: mount namespaces in which the machine is read-only."""

import json
import subprocess
import sys

import pytest
import yaml

from jaxbake.places import cache_dir
from jaxbake.runtime.local.fetching import fetched_program
from support.native import driver_files, driver_variables, gpu

pytestmark = pytest.mark.network

A100 = driver_variables(gpu())
# Loads the driver by its soname, as XLA does.
SMI = """
int cuInit(int), cuDeviceGetName(char *, int, int), puts(const char *);
int main() { char name[96]; return cuInit(0) || cuDeviceGetName(name, 96, 0) || puts(name) < 0; }
"""
PROGRAM = """
import json, sys
from jaxbake.errors import OutsideTrouble
from jaxbake.runtime.choice import open_runtime
from jaxbake.runtime.model import Job
runtime = open_runtime(name=sys.argv[3])
image = runtime.store.find(sys.argv[1])
try:
    gpu = runtime.find_gpu(image)
except OutsideTrouble as trouble:
    sys.exit(print(trouble))
look = "nvidia-smi; ls -d /dev/nvidia* /dev/dxg /usr/lib/wsl/*/* /usr/local/nvidia/lib64/*"
for given in [gpu, None] if gpu else []:
    variables = json.loads(sys.argv[2])
    job = Job("testing", ["sh", "-c", look], 60, variables, "12345", gpu=given, read_only=True)
    print(runtime.run(image, job).stdout, end="")
"""
PLACED = "/usr/local/nvidia/lib64"
CONTROL = ["--dev-bind", "/dev/null", "/dev/nvidiactl"]


@pytest.fixture
def row(request):
    return request.getfixturevalue(getattr(request, "param", "rootless"))


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """As NVIDIA's installer names the files, before ldconfig has made their links."""
    folder = tmp_path_factory.mktemp("driver")
    for soname, content in driver_files().items():
        (folder / soname.replace(".1", ".550.54.15")).write_bytes(content)
    (folder / "libcudart.so.12").write_bytes(content)  # no part of the driver
    compiling = ["gcc", "-o", "nvidia-smi", "-xc", "-", "-xnone", "libcuda.so.550.54.15"]
    subprocess.run(compiling, cwd=folder, input=SMI.encode(), check=True)
    return folder


@pytest.fixture
def on_host(runtime, made, tmp_path):
    """What a job with the GPU sees, and then one without; or why there is neither."""

    def seen(mounts, variables=A100, job_variables=A100, before="true"):
        host = [fetched_program("bubblewrap"), "--unshare-user", "--ro-bind", "/", "/"]
        host += ["--bind", "/proc", "/proc", "--dev", "/dev", "--tmpfs", "/run"]
        host += [word for it in (cache_dir(), tmp_path) for word in ("--bind", it, it)]
        host += [word for pair in variables.items() for word in ("--setenv", *pair)]
        command = [
            sys.executable,
            "-c",
            PROGRAM,
            made.name,
            json.dumps(job_variables),
            runtime.name,
        ]
        words = [*host, *mounts, "sh", "-ec", f'{before}; exec "$@"', "sh", *command]
        return subprocess.check_output(words, text=True, cwd=tmp_path)

    return seen


def installed(driver, folder):
    """A script that installs it there."""
    return f"mkdir -p {folder}; cp {driver}/* {folder}; /sbin/ldconfig -n {folder}"


def with_spec(driver, folder, name, libcuda="libcuda.so.550.54.15"):
    def mount(file, target):
        return {"hostPath": str(driver / file), "containerPath": f"{target}/{file}"}

    devices = {
        name: [{"path": f"/dev/nvidia{n}", "hostPath": "/dev/null"}]
        for name, n in [("all", 0), ("other", 9)]
    }
    spec = {
        "cdiVersion": "0.6.0",
        "kind": "nvidia.com/gpu",
        "devices": [{"name": it, "containerEdits": {"deviceNodes": devices[it]}} for it in devices],
        "containerEdits": {
            "env": [f"{name}={value}" for name, value in A100.items()],
            "mounts": [mount(libcuda, "/lib/driver"), mount("nvidia-smi", "/bin")],
            "hooks": [{"hookName": "createContainer", "path": "/usr/bin/nvidia-cdi-hook"}],
        },
    }
    (folder / name).write_text((json.dumps if name.endswith(".json") else yaml.dump)(spec))
    (folder / "another.json").write_text("a broken spec of another maker")
    return ["--ro-bind", folder, "/run/cdi"]


def known_to_loader(on_host, driver, folder):
    (cache := folder / "ld.so.cache").touch()
    before = f"{installed(driver, '/run/lib')}; /sbin/ldconfig -X -C new /run/lib; cat new >{cache}"
    mounts = [*CONTROL, "--bind", cache, "/etc/ld.so.cache"]
    return on_host(mounts, before=f"{before}; PATH=$PATH:/run/lib").splitlines()


@pytest.mark.exhaustive
@pytest.mark.parametrize("row", ["apptainer"], indirect=True)
def test_apptainer_hands_it_over_by_nv_or_says_why_not(on_host, driver, tmp_path):
    assert known_to_loader(on_host, driver, tmp_path) == ["NVIDIA A100", "/dev/nvidiactl"]
    before = f"{installed(driver, '/run/lib')}; export LD_LIBRARY_PATH=/run/lib"
    assert "`ldconfig -p` lacks libcuda.so.1" in on_host(CONTROL, before=before)


def test_the_hosts_driver_is_bound_where_the_loader_finds_it(on_host, driver, tmp_path):
    name, *paths = known_to_loader(on_host, driver, tmp_path)
    assert (name, paths[0]) == ("NVIDIA A100", "/dev/nvidiactl")
    assert [path.removeprefix(f"{PLACED}/") for path in paths[1:]] == [
        *("libcuda.so", "libcuda.so.1", "libcuda.so.550.54.15"),
        *("libnvidia-ml.so.1", "libnvidia-ml.so.550.54.15"),
    ]


def test_wsl_has_its_own_device_and_folders(on_host, driver):
    mounts = ["--dev-bind", "/dev/null", "/dev/dxg"]
    assert on_host(mounts) == ""  # another maker's GPU
    mounts += ["--overlay-src", "/usr/lib", "--tmp-overlay", "/usr/lib"]
    before = f"{installed(driver, '/usr/lib/wsl/lib')}; mkdir -p /usr/lib/wsl/drivers/nv"
    seen = on_host(mounts, before=before).splitlines()
    assert seen[:3] == ["NVIDIA A100", "/dev/dxg", "/usr/lib/wsl/drivers/nv"]


@pytest.mark.parametrize("name", ["nvidia.json", "nvidia.yaml"])
def test_a_cdi_spec_gives_devices_files_and_variables(on_host, driver, tmp_path, name):
    seen = on_host(with_spec(driver, tmp_path, name), {}, {}).splitlines()
    libraries = [f"{PLACED}/libcuda.so{ending}" for ending in ("", ".1", ".550.54.15")]
    assert seen == ["NVIDIA A100", "/dev/nvidia0", *libraries]


def test_a_spec_from_before_an_update_or_a_broken_one_is_named(on_host, driver, tmp_path):
    mounts = with_spec(driver, tmp_path, "nvidia.yaml", "libcuda.so.535.1")
    assert "libcuda.so.535.1, which is gone.\nHave an administrator" in on_host(mounts)
    (tmp_path / "nvidia.yaml").write_text("kind: nvidia.com/gpu")
    assert "nvidia.yaml is not a CDI spec: devices" in on_host(mounts)


def test_no_gpu_is_not_a_fault_and_a_broken_driver_is(on_host, driver):
    before = installed(driver, "/run/opengl-driver/lib")
    assert on_host([], before=before) == ""
    assert on_host(CONTROL, driver_variables(), before=before) == ""  # none allotted to this job
    assert "/dev/nvidiactl is there, but no libcuda.so.1" in on_host(CONTROL)
    said = on_host(CONTROL, driver_variables(gpu(), init=803), before=before)
    assert "error 803" in said and "--no-gpu" in said


def test_a_schedulers_choice_of_gpus_holds_in_the_container(on_host, driver):
    two = driver_variables(gpu(), gpu("NVIDIA H100"))
    before = installed(driver, "/run/opengl-driver/lib")
    seen = on_host(CONTROL, two | {"CUDA_VISIBLE_DEVICES": "1"}, two, before)
    assert seen.startswith("NVIDIA H100\n")
