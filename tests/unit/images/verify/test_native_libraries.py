import json
import platform
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.made_up_stack import CUDA, assert_failed, assert_passed, checks_of
from support.native import cuda_library, driver_files, fatbin, in_section, shared_library
from verify.checks import libraries
from verify.cuda import Library
from verify.fatbin import targets
from verify.versions import numbers

GLIBC = numbers(platform.libc_ver()[1])
NEEDS_NEWER_LINKER = (
    "int __nvJitLinkAddData_12_3(); int link() { return __nvJitLinkAddData_12_3(); }"
)


def test_a_symbol_that_is_missing_shows_before_its_first_call(stack):
    library = cuda_library("libcusparse.so.12", "12.2.0", extra=NEEDS_NEWER_LINKER)
    stack.install_cuda("cusparse", library=library)
    assert_failed(
        stack.check("libraries"), "libcusparse.so.12", "undefined symbol", "nvidia-nvjitlink"
    )


def test_a_library_must_report_the_version_of_its_wheel(stack):
    stack.install_cuda("cudnn", library=cuda_library("libcudnn.so.9", "9.10.0"))
    assert_failed(stack.check("libraries"), "libcudnn.so.9 reports 9.10.0", "9.10.2.21")


def test_an_essential_library_needs_a_provider(stack):
    stack.uninstall("nvidia-cusolver-cu12")
    assert_failed(stack.check("libraries"), "libcusolver.so.11")


def test_system_libraries_are_found_and_held_to_the_lock(stack, tmp_path):
    for part, (soname, version) in CUDA.items():
        stack.uninstall(f"nvidia-{part}-cu12")
        (tmp_path / soname).write_bytes(cuda_library(soname, version))
    stack.lock(libraries="system")
    only = "environment,libraries,architectures"
    run = stack.run("--json", "--only", only, LD_LIBRARY_PATH=str(tmp_path))
    for name in only.split(","):
        assert_passed(checks_of(run)[name])
    found = json.loads(run.stdout)["found"]
    assert (found["cuda"], found["cudnn"]) == ("12.3", "9.10.2")
    stack.lock(libraries="system", cudnn="9.8")
    assert_passed(stack.check("libraries", LD_LIBRARY_PATH=str(tmp_path)))  # it names a floor
    stack.lock(libraries="system", cudnn="9.12")
    assert_failed(stack.check("libraries", LD_LIBRARY_PATH=str(tmp_path)), "9.10.2", "9.12")


def test_a_copy_on_the_library_path_is_named(stack, tmp_path):
    own_folder = str(stack.library("cublas").parent)
    assert_passed(stack.check("shadowing", LD_LIBRARY_PATH=own_folder))
    copy = tmp_path / "libcublas.so.12"
    copy.write_bytes(stack.library("cublas").read_bytes())
    check = stack.check("shadowing", locked=False, LD_LIBRARY_PATH=f"{tmp_path}:{own_folder}")
    assert_failed(check, "LD_LIBRARY_PATH", copy)


@pytest.fixture
def mounted():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


def test_a_copy_that_the_machine_mounts_with_its_driver_is_trouble(stack, tmp_path, mounted):
    def run(*folders):
        path = ":".join(map(str, folders))
        done = stack.run("--json", "--only", "shadowing,libraries", LD_LIBRARY_PATH=path)
        return done.returncode, json.loads(done.stdout)["trouble"]

    for folder in (tmp_path, mounted):
        (folder / "libcublas.so.12").write_bytes(stack.library("cublas").read_bytes())
    assert run(mounted) == (1, None)  # no driver is there
    for folder in (tmp_path, mounted):
        (folder / "libcuda.so.1").write_bytes(driver_files()["libcuda.so.1"])
    assert run(tmp_path) == run(mounted, tmp_path) == (1, None)
    status, trouble = run(mounted)
    assert (status, f"{mounted}/libcublas.so.12" in trouble) == (3, True)
    stack.uninstall("nvidia-cublas-cu12")
    stack.lock(libraries="system")
    assert run(mounted)[0] == 3


@pytest.mark.parametrize(
    ("name", "soname", "source"),
    [
        ("libcudnn.so.8", "libcudnn.so.8", ""),
        ("renamed.so", "libcudnn.so.9", ""),
        ("shim.so", "shim.so", "int cudnnGetVersion() { return 1; }"),
    ],
)
def test_a_preloaded_copy_is_named(stack, tmp_path, name, soname, source):
    (tmp_path / name).write_bytes(shared_library(soname, source))
    assert_failed(stack.check("shadowing", LD_PRELOAD=str(tmp_path / name)), "LD_PRELOAD", name)


def test_preloading_something_else_is_no_fault(stack, tmp_path):
    (tmp_path / "liballocator.so").write_bytes(shared_library("liballocator.so"))
    assert_passed(stack.check("shadowing", LD_PRELOAD=str(tmp_path / "liballocator.so")))


@pytest.fixture
def loading_stack(stack):
    """Its JAX opens libraries by name through its plugin's search path, as the real one does."""
    folders = ":".join(f"$ORIGIN/../nvidia/{part.replace('-', '_')}/lib" for part in CUDA)
    plugin = shared_library("xla_cuda_plugin.so", "", f"-Wl,--enable-new-dtags,-rpath,{folders}")
    stack.install("jax-cuda12-pjrt", "0.6.2", files={"pjrt/xla_cuda_plugin.so": plugin})
    stack.install("jax", "0.6.2", files={"jax/__init__.py": "def devices(platform): pass"})
    return stack


def test_a_copy_that_jax_would_open_is_named(loading_stack, tmp_path):
    assert_passed(loading_stack.check("providers:jax"))
    copy = tmp_path / "libcufft.so.11"
    copy.write_bytes(loading_stack.library("cufft").read_bytes())
    assert_failed(loading_stack.check("providers:jax", LD_LIBRARY_PATH=str(tmp_path)), copy)


def test_a_copy_that_torch_bundles_is_caught_in_either_order(loading_stack):
    files = {
        "torch/version.py": "cuda = '12.1'",
        "torch/lib/libcublas.so.12": cuda_library("libcublas.so.12", "12.1.3"),
        "torch/__init__.py": "import ctypes; ctypes.CDLL(__path__[0] + '/lib/libcublas.so.12')",
    }
    loading_stack.install("torch", "2.1.2", files=files)
    checks = checks_of(loading_stack.run("--json", "--only", "providers"))
    assert_passed(checks["providers:jax"])
    for order in ("jax-then-torch", "torch-then-jax"):
        assert_failed(checks[f"providers:{order}"], "torch/lib/libcublas.so.12", "nvidia-cublas")


@pytest.mark.parametrize(("version", "status"), [("9.10.2", "passed"), ("9.8.0", "failed")])
def test_torchs_own_cudnn_may_stand_in_only_if_it_is_the_same_release(
    loading_stack, version, status
):
    part = "libcudnn_cnn.so.9"
    cudnn = {
        "nvidia/cudnn/lib/libcudnn.so.9": loading_stack.library("cudnn").read_bytes(),
        f"nvidia/cudnn/lib/{part}": shared_library(part),
    }
    loading_stack.install("nvidia-cudnn-cu12", "9.10.2.21", files=cudnn)
    files = {
        "torch/version.py": "cuda = '12.1'",
        "torch/lib/libcudnn.so.9": cuda_library("libcudnn.so.9", version),
        f"torch/lib/{part}": shared_library(part),
        "torch/__init__.py": f"import ctypes; ctypes.CDLL(__path__[0] + '/lib/{part}')",
    }
    loading_stack.install("torch", "2.1.2", files=files)
    assert loading_stack.check("providers:torch-then-jax")["status"] == status


@pytest.mark.skipif(GLIBC < (2, 34), reason="an older glibc forgets the error")
@pytest.mark.parametrize(
    ("version", "tries", "aborts"),
    [
        ("8.7.0", "libnvrtc.so", True),
        ("8.8.0", "libnvrtc.so", False),
        ("8.7.0", "libcuda.so", False),
    ],
)
def test_an_old_cudnn_must_find_nvrtc(loading_stack, version, tries, aborts):
    source = f'void *dlopen(); __attribute__((constructor)) void f() {{ dlopen("{tries}", 1); }}'
    beside = "-Wl,-rpath,$ORIGIN"
    ask = f"int cudnnGetProperty(int i, int *v) {{ *v = \"{version}\"[2 * i] - '0'; return 0; }}"
    part = "libcudnn_cnn_infer.so.8"
    files = {
        "nvidia/cudnn/lib/libcudnn.so.8": shared_library("libcudnn.so.8", ask, beside),
        f"nvidia/cudnn/lib/{part}": shared_library(part, source, beside),
    }
    folder = loading_stack.library("cudnn").parent
    loading_stack.install("nvidia-cudnn-cu12", f"{version}.1", files=files)
    if aborts:
        assert_failed(loading_stack.check("providers:jax"), "first convolution", "libnvrtc.so")
        (folder / "libnvrtc.so").write_bytes(shared_library("libnvrtc.so.11.2"))
    assert_passed(loading_stack.check("providers:jax"))


def test_a_gpu_that_a_library_lacks_is_named(stack):
    stack.install_cuda(
        "cudnn", library=cuda_library("libcudnn.so.9", "9.10.2", ("sm_75", "compute_90"))
    )
    stack.lock(gpus=[{"name": "V100", "compute_capability": "7.0"}])
    assert_failed(stack.check("architectures"), "libcudnn.so.9", "V100", "sm_75 compute_90")
    stack.lock(gpus=[{"name": "H100", "compute_capability": "9.0"}])
    assert_passed(stack.check("architectures"), warning="only PTX in libcudnn.so.9")


@pytest.mark.parametrize(
    ("target", "covered"),
    [
        ("sm_80", [80, 86]),
        ("sm_86", [86]),
        ("sm_100a", [100]),
        ("sm_100f", [100, 103]),
        ("compute_86", [86, 100, 103, 120]),
        ("compute_100a", [100]),
        ("compute_100f", [100, 103]),
    ],
)
def test_which_gpus_device_code_runs_on(tmp_path, target, covered):
    (tmp_path / "lib.so").write_bytes(shared_library("lib.so", in_section(fatbin(target))))
    [found] = targets(tmp_path / "lib.so")
    assert str(found) == target
    assert [sm for sm in (75, 80, 86, 100, 103, 120) if found.runs_on(sm)] == covered


def test_device_code_is_found_where_cufft_keeps_it(tmp_path):
    source = in_section(fatbin("sm_75")[:700]) + in_section(bytes(9) + fatbin("sm_90"), ".ldata")
    (tmp_path / "lib.so").write_bytes(shared_library("lib.so", source))
    assert [str(target) for target in targets(tmp_path / "lib.so")] == ["sm_90"]


@pytest.mark.parametrize("length", [0, 10, 5000])
def test_a_library_that_is_cut_short_is_an_error_not_an_empty_answer(tmp_path, length):
    (tmp_path / "lib.so").write_bytes(cuda_library("libcublas.so.12", "12.3.4")[:length])
    with pytest.raises(ValueError, match="it is"):
        targets(tmp_path / "lib.so")


@pytest.mark.parametrize("part", ["plugin", "pjrt"])
def test_a_plugin_out_of_step_or_missing_is_named(stack, part):
    stack.install(f"jax-cuda12-{part}", "0.6.1")
    assert_failed(stack.check("plugin", locked=False), f"jax-cuda12-{part} 0.6.1", "jaxlib 0.6.2")
    stack.uninstall(f"jax-cuda12-{part}")
    assert_failed(stack.check("plugin", locked=False), f"jax-cuda12-{part} is missing")


@pytest.mark.parametrize(
    "kernels", [None, "cusolver_kernels.so", "_cusolver.so", "cuda/_cusolver.so", "cuda/_solver.so"]
)
def test_a_jaxlib_named_for_cuda_must_hold_kernels(loading_stack, kernels):
    for part in ("plugin", "pjrt"):
        loading_stack.uninstall(f"jax-cuda12-{part}")
    files = {f"jaxlib/{kernels or 'lapack.so'}": shared_library("kernels.so")}
    loading_stack.install("jaxlib", "0.4.13+cuda12.cudnn89", files=files)
    if kernels:
        assert_passed(loading_stack.check("plugin"))
    else:
        assert_failed(loading_stack.check("plugin"), "a build for the CPU", "release page")


@pytest.mark.parametrize(
    ("mapped", "faults"),
    [
        (["libnvrtc-builtins.so.13.0.88"], 0),
        (["libnvrtc-builtins.so.13.0.48"], 1),
        (["libnvrtc-builtins.so.13.0"], 1),
        (["libnvrtc-builtins.so.13.0.88", "libnvrtc-builtins.so.13.0"], 1),
    ],
)
def test_a_toolkit_may_lend_nvrtc_the_builtins_of_its_own_release(monkeypatch, mapped, faults):
    wheel = SimpleNamespace(name="nvidia-cuda-nvrtc", version="13.0.88")
    provider = Library("nvrtc-builtins", "/site/nvidia/cu13/lib/libnvrtc-builtins.so.13.0", wheel)
    monkeypatch.setattr(libraries, "libraries", lambda lock: [provider])
    monkeypatch.setattr(libraries, "mapped_files", lambda: [f"/toolkit/{it}" for it in mapped])
    assert len(list(libraries.mapped_copies(None))) == faults
