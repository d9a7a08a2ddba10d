import pytest

from fetch.nvrtc import CUDNN, NVRTC, is_needed, links

SITE = "/opt/python/lib/python3.10/site-packages"
LIBRARY = f"{SITE}/nvidia/cuda_nvrtc/lib/libnvrtc.so.11.2"
BUILTINS = f"{SITE}/nvidia/cuda_nvrtc/lib/libnvrtc-builtins.so.11.8"


def test_each_copy_that_asks_finds_nvrtc_and_no_file_is_replaced():
    askers = ["nvidia/cublas/lib/libcublasLt.so.11", "torch/lib/libcudnn_cnn_infer.so.8"]
    others = ["torch/lib/libnvrtc-builtins.so.11.8", "torch/lib/libnvrtc-672ee683.so.11.2"]
    assert links({LIBRARY, BUILTINS, *(f"{SITE}/{name}" for name in askers + others)}) == {
        f"{SITE}/nvidia/cublas/lib/libnvrtc.so": LIBRARY,
        f"{SITE}/nvidia/cublas/lib/libnvrtc-builtins.so.11.8": BUILTINS,
        f"{SITE}/torch/lib/libnvrtc.so": LIBRARY,
    }


@pytest.mark.parametrize(
    ("cudnn", "needed"), [("8.7.0.84", True), ("8.8.0.121", False), ("9.1.0.70", False)]
)
def test_only_an_old_cudnn_needs_them(cudnn, needed):
    assert is_needed({CUDNN: cudnn, NVRTC: "11.8.89"}) == needed
