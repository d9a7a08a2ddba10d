import pytest

from jaxbake import compat
from jaxbake.resolve.plan import plan_cells
from support.world import cell


def test_auto_takes_the_newest_of_every_axis(plan):
    lock = plan("12.8").lock
    assert lock.main.versions["jax"] == lock.main.versions["jax-cuda12-plugin"] == "0.12.1"
    assert (lock.python.version, lock.cudnn) == ("3.13.1", "9.19.0.56")
    assert "pip" in lock.main.versions


def test_python_has_the_gil_fits_the_glibc_and_comes_without_pip(plan):
    packages = plan("12.8").lock.python.packages
    assert [package.file for package in packages] == [
        "libzlib-1.3-h0_0.conda",
        "python-3.13.1-h0_0_cpython.conda",
        "rdma-core-65.0-h0_0.conda",
    ]


def test_prefixes_and_ranges_take_the_newest_within(plan):
    lock = plan("12.8", jax="<0.7", cudnn="9.10", python="3.12").lock
    assert (lock.main.versions["jax"], lock.cudnn) == ("0.6.2", "9.10.2.21")
    assert lock.python.version == "3.12.2"


def test_components_stay_at_the_release_unless_something_moves_them(plan):
    main = plan("12.3", jax="0.6.2").lock.main
    shipped = compat.cuda_release("12.3").patches[0].pins
    moved = {name for name, pin in shipped.items() if main.versions.get(name, pin) != pin}
    assert moved == {"nvidia-cuda-nvcc-cu12"}
    assert main.versions["nvidia-cuda-nvcc-cu12"] == "12.6.85"
    assert ">=12.6.85" in main.held["nvidia-cuda-nvcc-cu12"]
    assert main.versions["nvidia-nccl-cu12"] == compat.cuda_release("12.3").nccl


def test_a_limit_that_follows_from_a_moved_component_is_applied_too(plan):
    main = plan("12.9", jax="0.6.1").lock.main
    assert main.versions["nvidia-cublas-cu12"].startswith("12.8.")
    assert main.versions["nvidia-cusolver-cu12"] == "11.7.3.90"


def test_a_gpu_holds_cudnn_back_and_the_lock_says_so(plan):
    lock = plan("12.9", gpus=["V100"]).lock
    assert lock.cudnn == "9.10.2.21"
    assert "V100" in lock.main.held["nvidia-cudnn-cu12"]
    assert "7.0" in lock.envelope.compute_capabilities


def test_old_jax_caps_numpy_and_scipy(plan):
    versions = plan("12.3", jax="0.4.23").lock.main.versions
    assert (versions["numpy"], versions["scipy"]) == ("1.26.4", "1.12.0")


def test_auto_jax_steps_back_to_fit_torch(plan):
    main = plan("12.1", torch="2.3").lock.main
    assert main.versions["jax"] == "0.4.28"
    assert "cuDNN" in main.held["jax"]


def test_the_index_is_preferred_to_the_publishers(plan):
    for lock in (plan("11.8", jax="0.4.25").lock, plan("12.8", torch="auto").lock):
        assert {wheel.source for wheel in lock.main.wheels} == {"index"}


@pytest.mark.parametrize(
    ("cuda", "keys", "package", "version", "source"),
    [
        ("11.8", {"python": "3.8"}, "jaxlib", "0.4.13+cuda11.cudnn86", "jax-releases"),
        ("11.8", {"torch": "2.3.1"}, "torch", "2.3.1+cu118", "torch-cu118"),
        ("12.3", {"torch": "2.8", "torch_mode": "cpu"}, "torch", "2.8.0+cpu", "torch-cpu"),
    ],
)
def test_builds_that_the_index_lacks_come_from_their_publisher(
    plan, cuda, keys, package, version, source
):
    wheel = next(wheel for wheel in plan(cuda, **keys).lock.main.wheels if wheel.name == package)
    assert (wheel.version, wheel.source) == (version, source)


def test_torchvision_gets_the_release_and_variant_of_torch(plan):
    versions = plan("11.8", torch="2.3.1", packages=["torchvision"]).lock.main.versions
    assert versions["torchvision"] == "0.18.0+cu118"


def test_a_separate_torch_takes_its_own_libraries_and_packages(plan):
    lock = plan(
        "12.8", torch="2.3.1", torch_mode="separate", packages=["torchvision", "layers"]
    ).lock
    main, torch = lock.main.versions, lock.torch.versions
    assert (main["nvidia-cudnn-cu12"][0], torch["nvidia-cudnn-cu12"][0]) == ("9", "8")
    assert {"torch", "torchvision", "pip"} <= torch.keys() - {"jax", "layers"}
    assert "layers" in main and not {"torch", "torchvision"} & main.keys()
    assert lock.envelope.compute_capabilities[-1] == "9.0"


def test_a_separate_torch_raises_the_envelope_to_its_own_driver(plan):
    lock = plan("12.8", torch="2.11", torch_mode="separate").lock
    assert lock.envelope.driver.startswith("580")


def test_system_libraries_lock_no_nvidia_wheel(plan):
    lock = plan("12.8", libraries="system").lock
    assert not [name for name in lock.main.versions if name.startswith("nvidia")]
    assert (lock.cudnn, lock.main.versions["jax"]) == ("9.8.0.87", "0.8.0")
    assert "cudnn" in lock.base.reference


@pytest.mark.parametrize("base", ["bootstrap", "registry.example.org/cuda:1"])
def test_the_base_is_the_entrys(plan, base):
    assert plan("12.8", base=base).lock.base.reference == base


def test_a_package_comes_at_the_newest_release_that_fits(plan):
    main = plan("12.8", jax="0.6.2", packages=["layers", 'absent; os_name == "nt"']).lock.main
    assert main.versions["layers"] == "1.0"
    assert main.held["layers"] == "layers 2.0 requires jax>=0.7."


def test_a_package_may_move_nccl_which_no_release_pins(plan):
    versions = plan("12.8", packages=["nvidia-nccl-cu12==2.28.9"]).lock.main.versions
    assert versions["nvidia-nccl-cu12"] == "2.28.9"


def test_the_entry_and_not_an_extra_chooses_the_build_of_jax(index):
    index.add("jax", "0.8.0", ['jax-cuda12-plugin; extra == "cuda12"'])
    [planned] = plan_cells([cell("13.0", packages=["jax[cuda12]==0.8.0"])], {})
    assert "jax-cuda12-plugin" not in planned.lock.main.versions


def test_a_pin_of_another_build_of_torch_is_told_what_chooses_the_build(plan):
    refused = plan("12.8", jax="0.6.2", torch="2.8", python="3.12", packages=["torch==2.8.0+cpu"])
    assert "`torch_mode` choose the build" in refused.findings[0].message
    assert refused.nearest["packages"] == ["torch"]


def test_an_extra_that_the_release_lacks_is_told(index):
    index.add("tool", "1.0", ['numpy; extra == "With_Arrays"'])
    [planned] = plan_cells([cell("12.8", packages=["tool[with-arrays,typo]"])], {})
    [finding] = [each for each in planned.findings if each.rule == "unknown-extra"]
    assert "`typo`" in finding.message and "with-arrays" in finding.fix


@pytest.mark.parametrize(("cudnn", "nvrtc"), [("8.7", "11.8.89"), ("8.9", None)])
def test_an_old_cudnn_brings_the_nvrtc_that_it_aborts_without(plan, cudnn, nvrtc):
    versions = plan("11.8", jax="0.4.25", cudnn=cudnn).lock.main.versions
    assert versions.get("nvidia-cuda-nvrtc-cu11") == nvrtc
