"""`cuda: auto`, and a project whose requirements are ranges."""

from dataclasses import replace

import pytest

from jaxbake import compat
from jaxbake.lock.model import Lock
from jaxbake.lock.store import dump_lock
from jaxbake.resolve.plan import plan_cell, plan_cells
from jaxbake.resolve.wheels.budget import Budget
from support.world import cell

CUDA_12_8 = compat.cuda_release("12.8").patches[0].pins
ON_12_8 = [f"{n}=={CUDA_12_8[n]}" for n in ("nvidia-cublas-cu12", "nvidia-cuda-runtime-cu12")]
NVCC = "nvidia-cuda-nvcc-cu12"


@pytest.fixture
def project(session, tmp_path):
    def plan(lines, cuda="auto", old=None, **keys):
        file = f"pins{len(list(tmp_path.iterdir()))}.txt"  # the session remembers what it has read
        (tmp_path / file).write_text("\n".join(lines))
        return plan_cell(session, cell(cuda, tmp_path, project=file, **keys), old)

    return plan


def moves(planned):
    assert planned.lock, planned.findings
    return {move.name: (move.pinned, move.locked) for move in planned.lock.moves}


@pytest.mark.parametrize(
    ("keys", "cuda"),
    [
        ({"gpus": ["H100"]}, "13.0"),  # the last that this index has
        ({"gpus": ["V100"]}, "12.9"),
        ({"gpus": ["H100"], "driver": "535.104.05"}, "12.9"),
        ({"jax": "0.6.2", "torch": "2.8"}, "12.8"),  # 12.9 needs PyTorch's own index
        ({"packages": ["jax[cuda12]"]}, "12.9"),
        ({"base": "example.org/cuda:12.8.1-cudnn", "libraries": "system"}, "12.8"),
    ],
)
def test_the_newest_release_that_suits_the_entry(plan, keys, cuda):
    planned = plan("auto", **keys)
    assert planned.lock, planned.findings
    assert (planned.lock.cuda, planned.lock.id[:8]) == (cuda, "cudaauto")


def test_the_release_that_moves_no_pin_is_found_in_one_resolution(session, tmp_path):
    (tmp_path / "pins.txt").write_text("\n".join(["jax==0.6.2", "jaxlib==0.6.2", *ON_12_8]))
    budget = Budget()
    counted = replace(session, resolver=session.resolver.within(budget))
    planned = plan_cell(counted, cell("auto", tmp_path, project="pins.txt", gpus=["H100"]))
    assert (planned.lock.cuda, moves(planned)) == ("12.8", {})
    assert budget.spent < 4


def test_the_release_follows_the_project_before_the_stored_lock(project, plan):
    old = plan("12.8", jax="0.6.2").lock
    assert project(["jax==0.6.2"]).lock.cuda == "12.9"
    assert project(["jax==0.6.2"], old=old).lock.cuda == "12.8"
    newer = plan("12.9", jax="0.6.2").lock
    assert project(["jax==0.6.2", *ON_12_8], old=newer).lock.cuda == "12.8"


def test_the_release_that_a_conda_file_names_is_heeded(session, tmp_path):
    (tmp_path / "environment.yml").write_text("dependencies: [jax=0.6.2, cuda-version=12.8]")
    assert plan_cell(session, cell("auto", tmp_path, project=".")).lock.cuda == "12.8"


def test_a_stored_lock_is_judged_by_its_own_release(plan):
    planned = plan("auto", gpus=["V100"])
    [again] = plan_cells([planned.cell], {planned.cell.id: planned.lock})
    assert again.lock is planned.lock


def test_a_refusal_is_that_of_the_closest_release_and_keeps_auto(plan):
    refused = plan("auto", gpus=["V100"], cudnn="9.11")
    assert refused.findings[0].rule == "cudnn-drops-gpu"
    assert "on CUDA 12.9; no other release" in refused.findings[0].message
    assert refused.nearest == {"cuda": "auto", "cudnn": "9.10", "gpus": ["V100"]}


def test_a_base_that_does_not_tell_its_cuda_is_asked_about(plan):
    refused = plan("auto", base="example.org/site:1", libraries="system")
    assert refused.findings[0].rule == "base-cuda-unknown"


def test_a_cap_gives_way_to_a_rule_as_a_pin_does_and_only_then(project):
    capped = ["jax[cuda12]==0.4.35", f"{NVCC}<=12.2"]
    planned = project(capped, gpus=["H100"])
    pinned = project([capped[0], f"{NVCC}==12.1.105"], planned.lock.cuda, gpus=["H100"])
    assert moves(planned) == {NVCC: ("<=12.2", moves(pinned)[NVCC][1])}
    assert "pin-moved" in [finding.rule for finding in planned.findings]
    assert Lock.model_validate_json(dump_lock(planned.lock)) == planned.lock
    assert moves(project(["jax==0.4.35", f"{NVCC}<12.8"], gpus=["H100"])) == {}


def test_a_range_of_jax_moves_as_little_as_the_gpu_demands(project):
    assert moves(project(["jax<0.4.30"], gpus=["B200"])) == {"jax": ("<0.4.30", "0.5.3")}
    assert moves(project(["jax<0.4.30"], "12.8", jax="0.6.2")) == {"jax": ("<0.4.30", "0.6.2")}


def test_a_range_of_jax_does_not_move_for_the_wrong_cuda(project):
    refused = project(["jax<0.6"], "13.0", gpus=["H100"], python="3.12")
    assert (refused.lock, refused.nearest["cuda"]) == (None, "12.9")


def test_ranges_that_collide_are_refused_with_a_fix_outside_the_project(project):
    refused = project(["jax<0.6", "layers>=2"], gpus=["H100"], python="3.12")
    [finding] = refused.findings
    assert (refused.nearest, finding.rule) == (None, "demands-collide")
    assert "another layers in `packages`" in finding.fix and "Loosen" not in finding.fix
    assert "The entry" not in finding.message


@pytest.mark.parametrize(
    ("lines", "keys"),
    [(["torchvision"], {}), ([], {"packages": ["torchvision"]})],
)
def test_a_project_that_needs_torch_gets_it(project, lines, keys):
    lock = project(["jax==0.6.2", *lines], **keys).lock
    assert (lock.cuda, lock.torch_mode, lock.main.versions["torch"]) == ("12.8", "shared", "2.8.0")


def test_a_loose_requirement_that_needs_torch_goes_where_torch_is(index, tmp_path):
    index.add("vision-kit", "1.0", ["torch"])
    (tmp_path / "pins.txt").write_text("jax==0.6.2\nvision-kit")
    wanted = cell("12.8", tmp_path, project="pins.txt", torch_mode="separate")
    lock = plan_cells([wanted], {})[0].lock
    assert {"torch", "vision-kit"} <= lock.torch.versions.keys() - lock.main.versions.keys()


def test_a_wheel_that_needs_a_newer_glibc_leads_to_the_os_that_has_it(index):
    index.add("recent", "1.0", tag="py3-none-manylinux_2_38_x86_64")
    keys = {"jax": "0.6.2", "python": "3.12", "packages": ["recent"]}
    own, default = plan_cells([cell("12.8", base="bootstrap", **keys), cell("12.9", **keys)], {})
    assert "needs glibc 2.38" in own.findings[0].message
    assert "`os: ubuntu24.04`" in own.findings[0].fix
    assert own.nearest == {"cuda": "12.8", "base": "bootstrap", "os": "ubuntu24.04", **keys}
    assert default.lock.base.reference.endswith("ubuntu24.04")
