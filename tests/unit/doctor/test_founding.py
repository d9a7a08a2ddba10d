"""The situations that jaxbake exists for, as their owners would send them."""

from pathlib import Path

import pytest

from support.pastes import errors, examine, rules

PASTES = Path(__file__).with_name("pastes")


def examined(name):
    return examine((PASTES / name).read_bytes())


@pytest.mark.parametrize(
    ("name", "rule", "culprit", "fix"),
    [
        ("beside-torch.md", "cuda-too-old", "torch", "nvidia-cuda-runtime-cu12==12.2"),
        ("missing-extra.txt", "cpu-only", "jaxlib", "_pip]==0.4.13"),
        ("two-cudas.txt", "library-path-shadows", "LD_LIBRARY_PATH", "PATH=/opt/ros/noetic/lib"),
        ("cudnn-9-for-8.md", "cudnn-major", "nvidia-cudnn-cu11", "nvidia-cudnn-cu11==8.9.6.50"),
        ("legacy-cuda.txt", "no-jax-build", "jaxlib", "jaxlib==0.1.70+cuda110"),
        ("new-major.txt", "driver-too-old", "driver", "cuda11"),
        ("dropped-gpu.md", "cudnn-drops-gpu", "nvidia-cudnn-cu12", "nvidia-cudnn-cu12==9.10.2.21"),
        ("stray-path.txt", "library-path-shadows", "LD_LIBRARY_PATH", "unset LD_LIBRARY_PATH"),
        ("collect-env.txt", "torch-lacks-gpu", "torch", "torch=="),
    ],
)
def test_the_first_finding_is_the_cause_with_its_fix(name, rule, culprit, fix):
    diagnosis = examined(name)
    first = diagnosis.findings[0]
    assert (diagnosis.verdict, first.rule) == ("broken", rule)
    assert culprit in first.culprits
    assert fix in first.fix
    assert {"cuda", "jax", "python"} <= diagnosis.entry.keys()


def test_the_entry_shares_one_cuda_between_jax_and_torch():
    assert examined("beside-torch.md").entry == {
        "cuda": "12.1",
        "jax": "0.4.26",
        "python": "3.10",
        "torch": "2.1.2",
        "gpus": ["A100"],
        "driver": "545.23.08",
    }


def test_a_misleading_line_does_not_become_a_finding_of_its_own():
    assert rules(examined("stray-path.txt")) == ["library-path-shadows"]
    [finding] = errors(examined("cudnn-9-for-8.md"))
    assert "The output shows it" in finding.message


def test_the_three_cuda_versions_are_kept_apart():
    diagnosis = examined("collect-env.txt")
    assert diagnosis.stack.packages == {"torch": "2.0.1", "numpy": "1.26.0"}
    assert "12.2" in diagnosis.understood["toolkit"]
    assert diagnosis.stack.cuda is None
    assert "not a toolkit" in examined("dropped-gpu.md").understood["driver"]
