import pytest

from jaxbake.lock.store import dump_lock
from jaxbake.resolve.plan import plan_cells

WITH_TRITON = {"jax": "0.4.28", "torch": "2.1.2", "packages": ["triton"]}


def rules(plan):
    return [finding.rule for finding in plan.findings]


def test_gpu_torch_with_triton_gets_one(plan):
    planned = plan("12.1", **WITH_TRITON)
    assert [each.name for each in planned.lock.c_compiler] == [
        "gcc_impl_linux-64",
        "sysroot_linux-64",
    ]
    assert set(planned.lock.c_compiler) < set(planned.lock.conda_packages)
    assert "no-c-compiler" not in rules(planned)


@pytest.mark.parametrize("change", [{"flavor": "devel"}, {"packages": []}])
def test_an_image_that_has_a_compiler_or_no_triton_gets_none(plan, change):
    planned = plan("12.1", **WITH_TRITON | change)
    assert b"c_compiler" not in dump_lock(planned.lock)
    assert "no-c-compiler" not in rules(planned)


def test_a_stored_lock_without_one_is_kept_and_the_command_in_its_warning_mends_it(plan):
    planned = plan("12.1", **WITH_TRITON)
    stored = planned.lock.model_copy(update={"c_compiler": ()})
    [kept] = plan_cells([planned.cell], {stored.id: stored})
    [warning] = [finding for finding in kept.findings if finding.rule == "no-c-compiler"]
    assert (kept.lock, warning.severity) == (stored, "warning")
    assert f"jaxbake lock --mend --id {stored.id}" in warning.fix
    [mended] = plan_cells([planned.cell], {stored.id: stored}, mend=True)
    assert mended.lock == planned.lock
