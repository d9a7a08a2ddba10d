import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxbake.compat import Gpu, find_gpu, gpu_candidates, gpu_names

NAMES = {
    "NVIDIA A100-SXM4-80GB": ("A100", "8.0"),
    "NVIDIA A100 80GB PCIe": ("A100", "8.0"),
    "NVIDIA A100-SXM4-40GB MIG 1g.5gb": ("A100", "8.0"),
    "GRID A100D-80C": ("A100", "8.0"),
    "Tesla V100-PCIE-16GB": ("V100", "7.0"),
    "Tesla V100S-PCIE-32GB": ("V100", "7.0"),
    "Tesla K40m": ("K40", "3.5"),
    "Quadro RTX 4000": ("Quadro RTX 4000", "7.5"),
    "NVIDIA RTX 4000 SFF Ada Generation": ("RTX 4000 Ada", "8.9"),
    "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition": ("RTX PRO 6000", "12.0"),
    "RTX 6000 Blackwell": ("RTX PRO 6000", "12.0"),
    "NVIDIA H100 80GB HBM3": ("H100", "9.0"),
    "NVIDIA GH200 480GB": ("GH200", "9.0"),
    "NVIDIA GeForce RTX 4070 Ti SUPER": ("RTX 4070 Ti SUPER", "8.9"),
    "NVIDIA GeForce RTX 3060 Laptop GPU": ("RTX 3060", "8.6"),
    "NVIDIA GeForce GTX 1060 6GB": ("GTX 1060", "6.1"),
    "GeForce GTX TITAN X": ("GTX TITAN X", "5.2"),
    "TITAN X (Pascal)": ("TITAN X", "6.1"),
    "NVIDIA TITAN Xp": ("TITAN Xp", "6.1"),
    "NVIDIA TITAN RTX": ("TITAN RTX", "7.5"),
    "nvidia-tesla-t4": ("T4", "7.5"),
    "nvidia-h100-mega-80gb": ("H100", "9.0"),
    "p4d": ("A100", "8.0"),
    "ml.p3.2xlarge": ("V100", "7.0"),
    "a2-highgpu": ("A100", "8.0"),
    "a2-highgpu-8g": ("A100", "8.0"),
    "Standard_NC24ads_A100_v4": ("A100", "8.0"),
    "4090": ("RTX 4090", "8.9"),
    "rtx3090": ("RTX 3090", "8.6"),
    "2080ti": ("RTX 2080 Ti", "7.5"),
    "a6000": ("RTX A6000", "8.6"),
    "SM_70": ("sm_70", "7.0"),
    "sm_90a": ("sm_90", "9.0"),
    "sm120": ("sm_120", "12.0"),
    "8.6": ("sm_86", "8.6"),
    "a2": ("A2", "8.6"),
    "p4": ("P4", "6.1"),
    "A10": ("A10", "8.6"),
    "A1000": ("RTX A1000", "8.6"),
    "NVIDIA T400 4GB": ("Quadro T400", "7.5"),
    "NVIDIA A100-SXM...": ("A100", "8.0"),
    "Tesla V100-PCIE...": ("V100", "7.0"),
    "NVIDIA RTX 6000 Ada Gene...": ("RTX 6000 Ada", "8.9"),
    "NVIDIA RTX PRO 6000 Blac...": ("RTX PRO 6000", "12.0"),
    "GeForce RTX 208...": ("RTX 2080", "7.5"),
    "GeForce GTX 10...": ("sm_61", "6.1"),
}


@pytest.mark.parametrize("text", NAMES)
def test_a_name_gives_its_gpu(text):
    assert find_gpu(text) == Gpu(*NAMES[text])


def test_every_canonical_name_finds_itself_in_any_case():
    for name in gpu_names():
        assert find_gpu(name).name == find_gpu(name.swapcase()).name == name


@pytest.mark.parametrize(
    "text",
    ["", "NVIDIA", "RTX", "A10000", "T40", "H1000", "sm_71", "sm_999", "A100 H100", "Radeon 4090"],
)
def test_an_unknown_name_is_not_guessed(text):
    assert find_gpu(text) is None
    assert gpu_candidates(text) == ()


@pytest.mark.parametrize("text", ["NVIDIA A10...", "NVIDIA GeForce ...", "NVIDIA GeForce RTX..."])
def test_a_name_cut_too_short_is_not_guessed(text):
    assert find_gpu(text) is None


def test_an_ambiguous_name_lists_its_candidates():
    assert find_gpu("RTX 6000") is None
    names = [gpu.name for gpu in gpu_candidates("RTX 6000")]
    assert names == ["Quadro RTX 6000", "RTX 6000 Ada", "RTX PRO 6000"]


@given(st.text())
def test_any_text_gives_a_gpu_or_none(text):
    assert isinstance(find_gpu(text), Gpu | None)
