"""Where JAX needs more than the CUDA release, torch or its own metadata would bring."""

import pytest

from jaxbake.resolve.plan import plan_cells
from support.world import add_jax, cell

NCCL, NVRTC, PTXAS = "nvidia-nccl-cu12", "nvidia-cuda-nvrtc", "nvidia-cuda-nvcc-cu12"


@pytest.mark.parametrize(
    ("keys", "nccl", "overridden"),
    [
        ({"jax": "0.8.0"}, "2.27.5", ()),
        ({"jax": "0.12.1"}, "2.28.9", ()),
        ({"jax": "0.8.0", "torch": "2.8.0"}, "2.27.3", ()),
        ({"jax": "0.12.1", "torch": "2.8.0"}, "2.28.9", (NCCL,)),
        ({"jax": "0.12.1", "torch": "2.8.0", "packages": [f"{NCCL}==2.30.4"]}, "2.30.4", (NCCL,)),
    ],
)
def test_nccl_gives_way_to_jax(plan, keys, nccl, overridden):
    main = plan("12.8", **keys).lock.main
    assert (main.versions[NCCL], main.overridden) == (nccl, overridden)
    assert ("torch 2.8.0 requires" in main.held[NCCL] and "2.28.3" in main.held[NCCL]) == bool(
        overridden
    )


def test_a_projects_pin_of_nccl_moves_with_torchs(plan, tmp_path):
    (tmp_path / "pins.txt").write_text(f"jax==0.12.1\ntorch==2.8.0\n{NCCL}==2.27.3\n")
    lock = plan("12.8", folder=tmp_path, project="pins.txt", python="3.12").lock
    [move] = lock.moves
    assert (move.name, move.locked[:4], "2.28.3" in move.reason) == (NCCL, "2.28", True)


def test_pallas_gets_absl_with_the_reason(index):
    add_jax(index, "0.10.2")
    needs, does_not = plan_cells([cell("12.8", jax=jax) for jax in ("0.10.2", "0.8.0")], {})
    assert "Pallas" in needs.lock.main.held["absl-py"]
    assert "absl-py" not in does_not.lock.main.versions


def test_cuda_13_0_takes_an_nvrtc_that_finds_its_builtins(plan):
    main = plan("13.0").lock.main
    assert (main.versions[NVRTC], main.versions["nvidia-cuda-nvcc"]) == ("13.1.80", "13.0.88")
    assert "builtins" in main.held[NVRTC]


def test_packages_can_choose_ptxas_among_those_that_the_rules_allow(plan):
    earlier = {"jax": "0.7.0", "packages": [f"{PTXAS}<12.8"]}
    planned = plan("12.9", gpus=["V100"], **earlier)
    assert (planned.lock.main.versions[PTXAS], planned.findings) == ("12.6.85", ())
    assert plan("12.9", gpus=["B200"], **earlier).lock is None


@pytest.mark.parametrize(
    ("cuda", "keys", "rule"),
    [
        ("11.8", {"jax": "0.4.25", "gpus": ["H100"]}, "ptxas-predates-gpu"),
        ("12.8", {"jax": "0.12.1", "driver": "525.105.17"}, "jax-needs-driver"),
    ],
)
def test_the_nearest_entry_keeps_the_hardware(plan, cuda, keys, rule):
    refused = plan(cuda, **keys)
    assert (refused.lock, refused.findings[0].rule) == (None, rule)
    assert all(refused.nearest.get(key) == keys.get(key) for key in ("gpus", "driver"))
