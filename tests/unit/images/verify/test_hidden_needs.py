"""What a stack needs only at the first use of a feature: NVRTC's builtins, Pallas's imports."""

import pytest

from support.made_up_stack import assert_failed, assert_passed
from support.native import shared_library

# Like the real one, it opens its builtins by name, and only to compile.
NVRTC = """
#include <dlfcn.h>
#include <string.h>
int nvrtcCreateProgram() { return 0; }
int nvrtcCompileProgram() { return dlopen("libnvrtc-builtins.so.12.3", RTLD_NOW) ? 0 : 7; }
int nvrtcGetProgramLogSize(void *program, size_t *size) { *size = 64; return 0; }
int nvrtcGetProgramLog(void *program, char *log) { strcpy(log, "failed to open"); return 0; }
"""


@pytest.fixture
def starting_stack(stack):
    """Its JAX starts, and has CUDA built in."""
    folders = ":".join(str(path.parent) for path in stack.site.glob("nvidia/*/lib/*"))
    kernels = shared_library("_solver.so", "", f"-Wl,--enable-new-dtags,-rpath,{folders}")
    for part in ("plugin", "pjrt"):
        stack.uninstall(f"jax-cuda12-{part}")
    stack.install("jaxlib", "0.6.2+cuda12", files={"jaxlib/cuda/_solver.so": kernels})
    stack.install("jax", "0.6.2", files={"jax/__init__.py": "def devices(platform): pass"})
    return stack


def test_nvrtc_must_find_its_builtins_by_itself(starting_stack):
    def providers(*flags):
        files = {
            "nvidia/cuda_nvrtc/lib/libnvrtc.so.12": shared_library("libnvrtc.so.12", NVRTC, *flags),
            "nvidia/cuda_nvrtc/lib/libnvrtc-builtins.so.12.3": shared_library("builtins"),
        }
        starting_stack.install("nvidia-cuda-nvrtc-cu12", "12.3.107", files=files)
        return starting_stack.check("providers:jax")

    assert_passed(providers("-Wl,-rpath,$ORIGIN"))
    assert_failed(providers(), "nvidia-cuda-nvrtc-cu12 12.3.107", "failed to open")
    starting_stack.library("cudnn").rename(starting_stack.library("cudnn").with_suffix(".8"))
    old = {"nvidia/cudnn/lib/libcudnn.so.8": shared_library("libcudnn.so.8")}
    starting_stack.install("nvidia-cudnn-cu12", "8.9.7.29", files=old)
    assert_passed(providers(), warning="failed to open")


def test_a_module_that_pallas_lacks_is_named(starting_stack):
    files = {
        "jax/__init__.py": "def devices(platform): pass",
        "jax/experimental/pallas.py": "",
        "jax/_src/pallas/mosaic_gpu/pallas_call_registration.py": "from absl import logging",
    }
    starting_stack.install("jax", "0.6.2", files=files)
    assert_failed(starting_stack.check("plugin"), "mosaic_gpu", "install absl-py")
    starting_stack.install("absl-py", "2.1.0", files={"absl/logging.py": ""})
    assert_passed(starting_stack.check("plugin"))
