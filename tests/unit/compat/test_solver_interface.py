"""The lookups, limits and envelope that the solver builds on."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from jaxbake import compat
from jaxbake.compat import Stack, base_image, envelope, jax_build, limits, torch_build
from jaxbake.errors import BadInput
from support.stacks import errors, stack


def cell(cuda, jax, torch=None, gpu="") -> Stack:
    pins = jax_build(jax, cuda).pins | ({"torch": torch_build(torch, cuda).pin} if torch else {})
    return replace(stack(gpu=gpu, cuda=cuda), packages=pins)


def allowed(subject: Stack, package: str, hard=True) -> SpecifierSet:
    chosen = [x for x in limits(subject) if x.package == package and x.hard == hard]
    return SpecifierSet(",".join(limit.specifier for limit in chosen))


@pytest.mark.parametrize(
    ("jax", "cuda", "cudnn", "jaxlib", "plugin"),
    [
        ("0.6.2", "12.3", None, "0.6.2", "jax-cuda12-plugin"),
        ("0.4.35", "12.6", None, "0.4.34", "jax-cuda12-plugin"),
        ("0.5.2", "12.6", None, "0.5.1", "jax-cuda12-plugin"),
        ("0.4.25", "11.8", None, "0.4.25", "jax-cuda11-plugin"),
        ("0.4.22", "12.2", None, "0.4.22+cuda12.cudnn89", None),
        ("0.4.13", "11.8", None, "0.4.13+cuda11.cudnn86", None),
        ("0.4.7", "11.4", None, "0.4.7+cuda11.cudnn82", None),
        ("0.3.25", "11.2", "8.1.1", "0.3.25+cuda11.cudnn805", None),
        ("0.2.19", "11.0", None, "0.1.70+cuda110", None),
        ("0.2.19", "11.3", None, "0.1.70+cuda111", None),
        ("0.2.20", "10.2", None, "0.1.71+cuda102", None),
    ],
)
def test_the_build_for_a_cuda_release(jax, cuda, cudnn, jaxlib, plugin):
    build = jax_build(jax, cuda, cudnn)
    assert (build.pins["jaxlib"], build.plugin) == (jaxlib, plugin)
    assert not plugin or build.pins[plugin] == build.pins[build.pjrt] == jaxlib


def test_there_is_no_build_outside_a_releases_majors():
    assert jax_build("0.4.26", "11.8") is None
    assert jax_build("0.1.0", "11.8") is None
    assert torch_build("2.1.2", "12.3") is None


def test_wheel_names_lose_their_suffix_on_cuda_13():
    assert {"nvidia-cublas", "nvidia-cudnn-cu13"} <= set(jax_build("0.8.0", "13.0").nvidia_wheels)
    assert compat.component_of("nvidia-cublas-cu13") is None  # an empty placeholder


def test_torch_variants():
    assert [build.pin for build in compat.torch_builds("2.3.1")] == [
        "2.3.1",
        "2.3.1+cu118",
        "2.3.1+cpu",
    ]


def test_a_v100_holds_cudnn_with_a_reason():
    subject = cell("12.9", "0.7.0", gpu="V100")
    usable = allowed(subject, "nvidia-cudnn-cu12").filter(compat.component_versions("cudnn", 12))
    assert list(usable) == ["9.8.0.87", "9.9.0.52", "9.10.1.4", "9.10.2.21"]
    assert any("V100" in limit.reason for limit in limits(subject))


def test_hopper_takes_ptxas_out_of_its_release():
    assert "12.3.107" in allowed(cell("12.3", "0.4.28", gpu="A100"), "nvidia-cuda-nvcc-cu12")
    for subject in cell("12.3", "0.4.28", gpu="H100"), cell("12.3", "0.6.2", gpu="A100"):
        versions = compat.component_versions("nvcc", 12)
        assert next(allowed(subject, "nvidia-cuda-nvcc-cu12").filter(versions)) == "12.6.85"


def test_a_preference_never_leaves_the_release():
    assert not allowed(cell("12.8", "0.10.2", "2.10.0", "B200"), "nvidia-cublas-cu12", hard=False)
    preferred = allowed(cell("13.2", "0.12.1"), "nvidia-cuda-nvcc", hard=False)
    assert list(preferred.filter(["13.2.78", "13.2.86"])) == ["13.2.86"]


def test_old_stacks_cap_what_their_metadata_does_not():
    subject = cell("11.8", "0.4.13")
    assert "9.1.0.70" not in allowed(subject, "nvidia-cudnn-cu11")
    assert "2022.5.19" not in allowed(subject, "nvidia-cudnn-cu11")
    assert (allowed(subject, "numpy"), allowed(subject, "scipy")) == ("<2", "<1.13")
    assert allowed(subject, "python") == ">=3.8,<3.12"


@given(
    st.sampled_from(["11.8", "12.1", "12.3", "12.6", "12.8", "12.9", "13.0", "13.2"]),
    st.sampled_from(["V100", "A100", "H100", "B200"]),
    st.sampled_from(["cudnn", "nvcc", "nccl", "cudart"]),
    st.data(),
)
def test_limits_and_rules_agree(cuda, gpu, component, data):
    jax = data.draw(st.sampled_from([v for v in compat.jax_versions() if jax_build(v, cuda)]))
    subject, major = cell(cuda, jax, gpu=gpu), int(cuda[:2])
    package = compat.wheel_name(component, major)
    version = data.draw(st.sampled_from(compat.component_versions(component, major)))
    pinned = replace(subject, packages={**subject.packages, package: version})
    missed = [x for x in limits(subject) if x.package == package and x.hard]
    missed = [x.rule for x in missed if version not in SpecifierSet(x.specifier)]
    new_errors = set(errors(pinned)) - set(errors(subject))
    assert not new_errors or missed
    assert not set(missed) - {"jax-requirement"} or errors(pinned)


@pytest.mark.parametrize(
    ("subject", "first", "last", "driver"),
    [
        (stack("jax==0.4.25 cudnn11==8.9.6.50", cuda="11.8"), "5.0", "8.9", "450.80.02"),
        (stack("jax==0.4.28 nvcc12==12.1.105", cuda="12.1"), "5.0", "8.9", "525.60.13"),
        (stack("jax==0.7.0 cudnn12==9.10.2.21", cuda="12.9"), "5.0", "12.1", "525.60.13"),
        (stack("jax==0.7.0 cudnn12==9.11.0.98", cuda="12.9"), "7.5", "12.1", "525.60.13"),
        (stack("jax==0.10.2 torch==2.10.0", cuda="12.8"), "7.0", "12.0", "530.30.02"),
        (stack("jax==0.4.35", cuda="12.6"), "5.0", "9.0", "535.54.03"),
        (stack("jax==0.12.1", cuda="13.2"), "7.5", "12.1", "580.65.06"),
        (stack("torch==2.0.1"), "3.7", "8.9", "450.80.02"),
    ],
)
def test_envelope(subject, first, last, driver):
    found = envelope(subject)
    assert (found.compute_capabilities[0], found.compute_capabilities[-1]) == (first, last)
    assert found.driver == driver


@pytest.mark.parametrize(
    ("driver", "cuda"),
    [("450.80.02", "11.0"), ("525.60.13", "12.0"), ("535.104.05", "12.2"), ("580.65.06", "13.0")],
)
def test_required_cuda(driver, cuda):
    assert compat.required_cuda(driver) == cuda


def test_base_images():
    assert base_image("12.3") == "nvidia/cuda:12.3.2-base-ubuntu22.04"
    assert base_image("12.8", "ubuntu24.04") == "nvidia/cuda:12.8.1-base-ubuntu24.04"
    assert base_image("11.2", None, "system") == "nvidia/cuda:11.2.2-cudnn8-devel-ubuntu20.04"
    with pytest.raises(BadInput, match=r"ubuntu22\.04"):
        base_image("12.3", "ubuntu24.04")
    with pytest.raises(BadInput, match=r"12\.8"):
        base_image("12.7")
