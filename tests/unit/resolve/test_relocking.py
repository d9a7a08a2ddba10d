"""What moves, and what does not, when the index or the cell changes."""

import pytest

from jaxbake import compat
from jaxbake.lock.store import dump_lock
from jaxbake.resolve.plan import plan_cells
from support.world import add_jax, cell, make_channel


def planned(wanted, old=None, upgrade=False):
    return plan_cells([wanted], {old.id: old} if old else {}, upgrade)[0]


def test_only_upgrade_moves_pins(index, tmp_path):
    first = planned(cell("12.8", jax="<0.12", python="3.12")).lock
    index.add("scipy", "1.16.0")
    add_jax(index, "0.9.0")
    make_channel(tmp_path / "conda", ["3.12.2", "3.12.3"])

    changed = cell("12.8", jax="<0.12", python="3.12", packages=["layers"])
    second = planned(changed, first).lock
    assert second.main.versions == first.main.versions | {"layers": "2.0"}
    assert second.python == first.python
    assert "earlier lock" in second.main.held["scipy"]

    third = planned(changed, second, upgrade=True).lock
    assert (third.main.versions["jax"], third.main.versions["scipy"]) == ("0.9.0", "1.16.0")
    assert third.python.version == "3.12.3"


def test_a_lock_is_repeatable_holds_no_address_and_is_kept_offline(index):
    lock = planned(cell("12.8")).lock
    assert dump_lock(planned(cell("12.8")).lock) == dump_lock(lock)
    assert b"://" not in dump_lock(lock)
    index.requests.clear()
    assert planned(cell("12.8"), lock).lock is lock
    assert index.requests == []


def test_a_fresh_lock_is_judged_again(index):
    wanted = cell("12.9", gpus=["V100"])
    lock = planned(wanted).lock
    wheels = tuple(
        wheel.model_copy(update={"version": "9.11.0.98"}) if "cudnn" in wheel.name else wheel
        for wheel in lock.main.wheels
    )
    spoilt = lock.model_copy(update={"main": lock.main.model_copy(update={"wheels": wheels})})
    again = planned(wanted, spoilt)
    assert again.lock is None
    assert f"`jaxbake lock --mend --id {wanted.id}`" in again.findings[0].fix

    index.add("scipy", "1.16.0")
    [mended] = plan_cells([wanted], {lock.id: spoilt}, mend=True)
    assert mended.lock.main.versions == lock.main.versions


def test_a_jax_newer_than_the_facts_is_taken_with_a_warning(index):
    add_jax(index, "0.99.0")
    plan = planned(cell("12.8"))
    assert plan.lock.main.versions["jax-cuda12-plugin"] == "0.99.0"
    assert "newer-than-facts" in [finding.rule for finding in plan.findings]


def test_a_cuda_newer_than_the_facts_is_read_from_the_toolkits_metadata(index):
    pins = dict.fromkeys(compat.cuda_release("13.0").patches[0].pins, "13.40.1")
    for name, version in pins.items():
        index.add(name, version)
        index.add(name, "13.41.0")
    index.add("cuda-toolkit", "13.40.0", [f'{n}=={v}.*; extra == "all"' for n, v in pins.items()])
    plan = planned(cell("13.40"))
    assert plan.lock.main.versions["nvidia-cublas"] == "13.40.1"
    assert "newer-than-facts" in [finding.rule for finding in plan.findings]


def test_yanked_releases_are_avoided_unless_a_package_pins_one(index):
    index.yanked = {file.name for file in index.folder.glob("jax-0.12.1*")}
    index.yanked |= {index.add("scipy", "1.16.0").name, index.add("layers", "3.0").name}
    loose, pinned = plan_cells(
        [cell("12.8", packages=["layers"]), cell("12.8", packages=["layers==3.0"])], {}
    )
    versions = loose.lock.main.versions
    assert (versions["jax"], versions["scipy"], versions["layers"]) == ("0.8.0", "1.15.0", "2.0")
    assert "yanked" in [finding.rule for finding in pinned.findings]


@pytest.mark.parametrize(("os", "glibc"), [("ubuntu20.04", "2_28"), ("ubuntu22.04", "2_34")])
def test_the_one_file_is_the_best_for_the_bases_glibc(index, os, glibc):
    for platform in (
        "manylinux_2_28_x86_64",
        "manylinux_2_34_x86_64",
        "manylinux_2_39_x86_64",
        "musllinux_1_2_x86_64",
        "manylinux_2_28_aarch64",
    ):
        index.add("scipy", "1.16.0", tag=f"cp313-cp313-{platform}")
    index.add("scipy", "1.17.0", tag="cp313-cp313t-manylinux_2_28_x86_64")
    files = [wheel.file for wheel in planned(cell("12.8", os=os)).lock.main.wheels]
    assert f"scipy-1.16.0-cp313-cp313-manylinux_{glibc}_x86_64.whl" in files
