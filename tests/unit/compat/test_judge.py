"""What holds for all findings: their order, their fixes, and that no input raises."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbake import compat
from jaxbake.compat import Stack, envelope, judge, limits
from support.stacks import errors, mended, stack

GPUS = st.sampled_from(["K80", "P100", "V100", "T4", "A100", "4090", "H100", "B200", "5090"])
DRIVERS = st.sampled_from([None, "450.80.02", "470.57.02", "535.104.05", "570.86.15", "590.44.01"])
JAX = st.sampled_from(compat.jax_versions()[:55])
NAMES = st.sampled_from(
    ["jax", "jaxlib", "torch", "numpy", "jax-cuda12-plugin", "jax-cuda13-pjrt", "jax-cuda99-plugin"]
    + [compat.wheel_name(name, major) for name in compat.COMPONENTS for major in (11, 12, 13)]
)
ODD = st.one_of(
    st.text(max_size=8),
    st.from_regex(r"v?(0|2|8|9|1[0-4]|2022)(\.[0-9]{1,2}){0,4}", fullmatch=True),
    st.sampled_from(
        ["0.4.11.dev20230517+cuda11.cudnn86", "0.4.7+cuda99", "2.26.2.post1", "2.5.0a0+872d.nv24",
         "2.4.0+rocm6.1", "2.99.0+cu199", "0.0.1.dev5", "1!2.0", "9" * 5000, "٣.٩", "<9.11", "auto"]
    ),
)  # fmt: skip


@st.composite
def environments(draw):
    """Real releases, put together at random."""
    build = draw(st.sampled_from(compat.jax_builds(draw(JAX))))
    packages = build.pins | draw(st.dictionaries(st.sampled_from(["jax", "jaxlib"]), JAX))
    if draw(st.booleans()):
        torch = draw(st.sampled_from(compat.torch_versions()))
        packages["torch"] = draw(st.sampled_from(compat.torch_builds(torch))).pin
    for component in draw(st.sets(st.sampled_from(build.components), max_size=5)):
        major = draw(st.sampled_from([build.cuda_major, build.cuda_major, 12]))
        if versions := compat.component_versions(component, major):
            packages[compat.wheel_name(component, major)] = draw(st.sampled_from(versions))
    packages["numpy"] = draw(st.sampled_from(["1.24.4", "1.26.4", "2.2.6"]))
    return Stack(
        packages,
        complete=draw(st.booleans()),
        python=draw(st.sampled_from([None, "3.9", "3.11", "3.13"])),
        gpus=(compat.find_gpu(draw(GPUS)),),
        driver=draw(DRIVERS),
        env=draw(st.sampled_from([{}, {}, {"LD_LIBRARY_PATH": "/opt/cuda-12.1/lib64:/opt/mpi"}])),
    )


@given(environments())
@settings(max_examples=60)
def test_applying_all_fixes_leaves_no_error(subject):
    assert errors(mended(subject)) == []


@given(
    st.builds(
        Stack,
        packages=st.dictionaries(NAMES, ODD, max_size=6),
        complete=st.booleans(),
        python=st.none() | ODD,
        gpus=st.tuples(GPUS.map(compat.find_gpu)) | st.just(()),
        driver=DRIVERS | ODD,
        env=st.dictionaries(
            st.sampled_from(["LD_LIBRARY_PATH", "NVIDIA_REQUIRE_CUDA", "CUDA_VERSION"]),
            ODD.map("/cuda-{}/compat".format) | ODD.map("cuda>={}".format) | ODD,
        ),
        cuda=st.none() | ODD,
        cudnn=st.none() | ODD,
        libraries=st.sampled_from(["wheels", "system"]),
    )
)
@settings(max_examples=150)
def test_odd_text_never_raises_and_errors_come_first(subject):
    severities = [finding.severity for finding in judge(subject)]
    assert severities == sorted(severities)
    assert all(limit.specifier for limit in limits(subject))
    assert envelope(subject).driver


def test_nothing_known_means_no_finding():
    assert judge(Stack()) == ()
    assert judge(stack("jax==junk jaxlib==? cudnn12==latest", gpu="V100", driver="n/a")) == ()


def test_a_future_stack_is_allowed_with_a_warning_and_judged_as_the_newest():
    build = compat.jax_build("0.99.0", "14.0")
    assert build.plugin == "jax-cuda14-plugin"
    findings = judge(Stack(build.pins, cuda="14.0"))
    assert {(finding.rule, finding.severity) for finding in findings} == {
        ("newer-than-facts", "warning")
    }
    assert errors(stack("jax==0.99.0 plugin12==0.99.0 cudnn12==9.8.0.87")) == ["cudnn-too-old"]


@pytest.mark.parametrize(
    ("subject", "fix"),
    [
        (
            stack("jax==0.7.0 cudnn12==9.12.0.46", gpu="V100"),
            "pip install nvidia-cudnn-cu12==9.10.2.21",
        ),
        (stack("jax==0.6.2 jaxlib==0.6.2", complete=True), "pip install 'jax[cuda12]==0.6.2'"),
        (
            stack("jax==0.6.0 jaxlib==0.6.0 plugin12==0.6.2 pjrt12==0.6.2"),
            "pip install jax-cuda12-plugin==0.6.0 jax-cuda12-pjrt==0.6.0",
        ),
        (
            stack("nccl11==2.14.3 nccl12==2.27.3"),
            "pip uninstall -y nvidia-nccl-cu11 && "
            "pip install --force-reinstall --no-deps nvidia-nccl-cu12==2.27.3",
        ),
        (
            stack("torch==2.5.1", env={"LD_LIBRARY_PATH": "/my mpi/lib:/opt/cuda-12.1/lib64"}),
            "export LD_LIBRARY_PATH='/my mpi/lib'",
        ),
    ],
)
def test_the_fix_is_the_smallest_command(subject, fix):
    assert judge(subject)[0].fix == fix


def test_a_fix_keeps_the_driver_when_any_build_can():
    (finding,) = judge(stack("torch==2.11.0", driver="535.104.05"))
    assert dict(finding.pins) == {"torch": "2.11.0+cu126"}


def test_a_library_that_jax_and_torch_disagree_on_moves_one_of_them():
    subject = stack("jax==0.4.30 plugin12==0.4.30 torch==2.3.1 cudnn12==8.9.2.26")
    assert mended(subject).packages["torch"] == "2.4.0"


def test_each_of_several_causes_gets_its_own_finding_and_fix():
    subject = stack(
        "jax==0.4.13 jaxlib==0.4.13+cuda11.cudnn86 cudnn11==9.1.0.70",
        gpu="Quadro RTX 4000",
        python="3.8",
        env={"LD_LIBRARY_PATH": "/usr/local/cuda-10.1/lib64"},
    )
    assert {finding.rule: finding.fix for finding in judge(subject)} == {
        "library-path-shadows": "unset LD_LIBRARY_PATH",
        "cudnn-major": "pip install nvidia-cudnn-cu11==8.9.6.50",
    }


def test_the_json_form_leaves_out_the_pins():
    (finding,) = judge(stack("jax==0.4.25 numpy==2.0.0"))
    assert finding.pins
    assert list(finding.as_json()) == ["rule", "severity", "message", "culprits", "fix", "source"]
