import marshal
import runpy

import pytest

from jaxbake.assemble.layers.planning import LARGE, plan_layers
from jaxbake.lock.store import read_lock
from jaxbake.render.cell_files import cell_files, script_files
from jaxbake.render.stages import system_steps
from support.small_project import ROOT, default_lock

LOCKS = [read_lock(path) for path in sorted(ROOT.glob("images/*/lock.json"))]


def planned(lock, system_layers=1):
    own = {f"{lock.id}/{name}": text for name, text in cell_files(lock, ROOT).items()}
    return plan_layers(lock, script_files() | own, system_layers)


def with_wheels(lock, wheels):
    return lock.model_copy(update={"main": lock.main.model_copy(update={"wheels": tuple(wheels)})})


def installed(layers):
    return sorted(p.wheel.file for layer in layers for p in layer.parts if hasattr(p, "wheel"))


@pytest.mark.parametrize("lock", LOCKS, ids=lambda lock: lock.id)
def test_every_default_cell_is_built_by_this_engine_with_each_wheel_once(lock):
    assert system_steps(cell_files(lock, ROOT)["Dockerfile"], lock) is not None
    wheels = [wheel.file for environment in lock.environments for wheel in environment.wheels]
    assert installed(planned(lock)) == sorted(wheels)


def test_another_jax_moves_only_the_last_layers():
    lock = default_lock()
    other = [
        wheel.model_copy(update={"sha256": wheel.sha256[::-1]}) if "jax" in wheel.name else wheel
        for wheel in reversed(lock.main.wheels)
    ]
    pairs = list(zip(planned(lock), planned(with_wheels(lock, other)), strict=True))
    first_moved = [one.key == two.key for one, two in pairs].index(False)
    later = installed(one for one, _ in pairs[first_moved:])
    assert later == sorted(wheel.file for wheel in lock.main.wheels if "jax" in wheel.name)


def test_all_cells_have_their_large_layers_in_one_order():
    orders = [[layer.title.split()[0] for layer in planned(lock)] for lock in LOCKS]
    for one in orders:
        for other in orders:
            common = set(one) & set(other) - {"small", "the"}
            assert [name for name in one if name in common] == [n for n in other if n in common]


@pytest.mark.parametrize("system_layers", [1, 30])
def test_many_large_wheels_stay_under_sixty_layers(system_layers):
    lock = default_lock()
    many = [
        lock.main.wheels[0].model_copy(update={"name": f"p{n}", "file": f"p{n}", "size": LARGE + n})
        for n in range(100)
    ]
    layers = planned(with_wheels(lock, [*lock.main.wheels, *many]), system_layers)
    assert system_layers + len(layers) == 59
    assert len(installed(layers)) == len(lock.main.wheels) + 100
    assert any(layer.title.startswith("nvidia-cudnn") for layer in layers)


def test_sorting_sets_for_old_pythons_keeps_the_code():
    dump = runpy.run_path(str(ROOT / "images/fetch/bytecode.py"))["_dump_sorting_sets"]
    source = "def f(x): return x in {'b', None, (1, 'a'), 2.5}, [y for y in {'b', 'c'}], 'b', f"
    code = compile(source, "file", "exec")
    assert marshal.loads(dump(code)) == code


def test_the_default_cells_with_triton_have_one_compiler_and_share_its_layer():
    keys = []
    for lock in LOCKS:
        own = [layer.key for layer in planned(lock) if "C compiler" in layer.title]
        assert len(own) + bool(lock.devel) == ("triton" in lock.environments[-1].versions)
        keys += own
    assert len(keys) > len(set(keys)) == 1


def test_only_a_packages_own_tests_get_no_bytecode():
    bytecode = runpy.run_path(str(ROOT / "images/fetch/bytecode.py"))["bytecode"]
    paths = ["numpy/tests/test_a.py", "numpy/testing/a.py", "a/tests.py"]
    made = [bytecode(f"/tests/site-packages/{path}", b"a = 1") for path in paths]
    assert list(map(bool, made)) == [False, True, True]
