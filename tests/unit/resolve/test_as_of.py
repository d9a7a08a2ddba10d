"""`as_of`: no later upload is taken, except where a rule or a pin demands it."""

import pytest

from jaxbake.compat.versions import numbers
from jaxbake.resolve.plan import plan_cells
from support.wheels import make_wheel
from support.world import cell

DAY = "2024-01-31"
DAYS = {
    "models-4.37": DAY,
    "models-4.38": "2024-02-01",
    "models-5.0": "2026-01-26",
    "tokens-2.0": "2024-02-01",
    "tokens-3.0": "2025-05-05",
    "numpy-2.2.6": "2025-05-17",
    "scipy-1.15.0": "2025-01-03",
    "frames-2.0": "2024-04-10",
    "frames-3.0": "2026-01-01",
}


def day_of(file):
    name, version = file.split("-")[:2]
    is_late_jax = name.startswith("jax") and numbers(version) > (0, 4, 23)
    is_late_cuda = name == "nvidia_cuda_runtime_cu12" and numbers(version) > (12, 4)
    late = is_late_jax or is_late_cuda or name == "nvidia_cuda_runtime"
    return DAYS.get(f"{name}-{version}", "2025-01-15" if late else "2023-12-01")


@pytest.fixture
def plan(index, tmp_path):
    index.uploaded = day_of
    for version, needs in (("4.37", "tokens"), ("4.38", "tokens>=2"), ("5.0", "tokens>=3")):
        index.add("models", version, [needs])
    for version in ("1.0", "2.0", "3.0"):
        index.add("tokens", version)

    def plan(cuda="auto", old=None, **keys):
        wanted = cell(cuda, tmp_path, **{"as_of": DAY, **keys})
        return plan_cells([wanted], {old.id: old} if old else {})[0]

    return plan


def warned(planned, rule):
    assert planned.lock, planned.findings
    return {name for each in planned.findings if each.rule == rule for name in each.culprits}


@pytest.mark.parametrize("as_json", [True, False])
def test_an_old_project_gets_the_libraries_and_the_cuda_of_its_day(plan, index, tmp_path, as_json):
    index.json = as_json
    (tmp_path / "requirements.txt").write_text("jax==0.4.23\nmodels>=4.34")
    planned = plan(project="requirements.txt")
    assert not warned(planned, "after-as-of") | warned(planned, "undated-source")
    lock = planned.lock
    assert (lock.cuda, lock.main.versions["models"]) == ("12.3", "4.37")
    assert "after `as_of`" in lock.main.held["models"]


def test_a_pin_takes_along_the_earliest_of_what_it_needs_and_nothing_else(plan):
    planned = plan("12.3", packages=["models==4.38"])
    assert warned(planned, "after-as-of") == {"models", "tokens"}
    assert planned.lock.main.versions.items() >= {"jax": "0.4.23", "tokens": "2.0"}.items()


def test_what_collides_with_a_later_pin_follows_it_no_further_than_its_day(plan, index):
    index.add("frames", "1.0", ["numpy<2"])
    index.add("frames", "2.0", ["numpy"])
    index.add("frames", "3.0", ["numpy"])
    planned = plan("12.3", jax="0.4.28", packages=["numpy==2.2.6", "frames", "models"])
    assert planned.lock.main.versions.items() >= {"frames": "2.0", "models": "4.37"}.items()


def test_a_gpu_demands_the_earliest_stack_that_runs_on_it(plan):
    planned = plan(gpus=["B200"], packages=["models"])
    assert {"jax", "nvidia-cuda-runtime-cu12"} <= warned(planned, "after-as-of")
    lock = planned.lock
    assert (lock.cuda, lock.python.version) == ("12.8", "3.12.2")
    assert lock.main.versions.items() >= {"jax": "0.5.3", "models": "4.37"}.items()


def test_a_floor_after_the_day_is_refused_with_the_first_month_that_works(plan):
    refused = plan("12.3", python="3.12", packages=["models>=4.38"])
    assert (refused.findings[0].rule, refused.nearest["as_of"]) == ("as-of", "2024-02-29")
    assert DAY in refused.findings[0].message


def test_the_day_outranks_a_stored_lock(plan):
    today = plan("12.3", packages=["models"], as_of="2026-06-01").lock
    then = plan("12.3", today, packages=["models"]).lock
    assert (today.main.versions["models"], then.main.versions["models"]) == ("5.0", "4.37")
    assert then.main.versions["jax"] == "0.4.23"
    again = plan("12.3", then, packages=["models"], as_of="2026-06-01").lock
    assert again.main.versions == today.main.versions


def test_a_source_without_upload_times_is_named(plan, tmp_path):
    make_wheel(tmp_path / "wheels", "ours", "9.0")
    planned = plan("12.3", packages=["ours", "models"], find_links=["wheels"])
    [finding] = [each for each in planned.findings if each.rule == "undated-source"]
    assert finding.culprits == ("ours",)
    assert (tmp_path / "wheels").as_uri() in finding.message


def test_pip_is_one_that_starts_on_the_images_python(plan, index):
    index.add("pip", "22.0")
    index.uploaded = lambda file: "2025-01-26" if file.startswith("pip-25") else day_of(file)
    pips = [plan("12.3", python=each).lock.main.versions["pip"] for each in ("3.10", "3.12")]
    assert pips == ["22.0", "25.0"]
