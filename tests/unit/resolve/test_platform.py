"""A made-up second platform, to show that nothing in planning assumes the default one."""

import json
from dataclasses import replace

import pytest

from jaxbake.lock.locate import locate_wheels
from jaxbake.lock.store import dump_lock
from jaxbake.platforms import PLATFORMS, Platform
from jaxbake.resolve.conda import channel
from jaxbake.resolve.plan import plan_cells
from jaxbake.sources import client
from support.world import cell

ARM = Platform("arm64", "aarch64", "linux-aarch64")


@pytest.fixture(autouse=True)
def both(index, tmp_path, monkeypatch):
    """Wheels and conda packages for both platforms, cached as those of remote sources are."""
    monkeypatch.setitem(PLATFORMS, ARM.name, ARM)
    for module in (client, channel):
        monkeypatch.setattr(module, "is_on_this_machine", lambda url: False)
    index.add("jaxlib", "0.6.2", ["numpy"], tag="cp312-cp312-manylinux2014_aarch64")
    for machine in ("x86_64", "aarch64"):
        needs = [f'for-arm; platform_machine == "{ARM.machine}"']
        index.add("kernels", "1.0", needs, tag=f"cp312-cp312-manylinux_2_28_{machine}")
    index.add("for-arm", "1.0")
    index.add("only-x86", "1.0", tag="cp312-cp312-manylinux_2_28_x86_64")
    root = tmp_path / "conda/conda-forge"
    text = (root / "linux-64/repodata.json").read_text().replace("linux-64", ARM.conda)
    (root / ARM.conda).mkdir()
    (root / ARM.conda / "repodata.json").write_text(text)


def entry(**keys):
    return cell("12.8", **{"jax": "0.6.2", "python": "3.12", **keys})


def on_arm(**keys):
    return plan_cells([replace(entry(**keys), platform=ARM)], {})[0]


def compiled(lock):
    return {
        w.name: w.file.rpartition("manylinux")[2] for w in lock.main.wheels if "linux" in w.file
    }


def test_each_platform_gets_its_own_files_from_one_cache():
    usual = entry(packages=["kernels"], flavor="devel")
    other = replace(usual, platform=ARM)
    x86 = plan_cells([usual], {})[0].lock  # it fills the cache on disk
    again, arm = (plan.lock for plan in plan_cells([usual, other], {}))  # these share a session

    assert again == x86
    assert compiled(x86) == {"jaxlib": "2014_x86_64.whl", "kernels": "_2_28_x86_64.whl"}
    assert compiled(arm) == {"jaxlib": "2014_aarch64.whl", "kernels": "_2_28_aarch64.whl"}
    assert arm.main.versions.keys() - x86.main.versions.keys() == {"for-arm"}
    assert {package.subdir for package in arm.conda_packages} == {"linux-aarch64"}
    assert "sysroot_linux-aarch64" in [package.name for package in arm.toolchain]
    assert json.loads(dump_lock(arm))["architecture"] == "arm64"
    assert "architecture" not in json.loads(dump_lock(x86))
    assert arm.inputs != x86.inputs
    assert locate_wheels(arm.main.wheels, other).keys() == {w.sha256 for w in arm.main.wheels}


def test_a_projects_markers_are_those_of_the_platform(tmp_path):
    pins = [
        'for-arm==1.0; platform_machine == "aarch64"',
        'absent==1; platform_machine == "x86_64"',
    ]
    (tmp_path / "pins.txt").write_text("\n".join(pins))
    assert on_arm(project="pins.txt", folder=tmp_path).lock.main.versions["for-arm"] == "1.0"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"packages": ["only-x86"]}, "no only-x86 for Linux on aarch64"),
        ({"python": "3.12.77"}, "no CPython 3.12.77 for Linux on aarch64"),
    ],
)
def test_a_refusal_names_the_platform(keys, words):
    assert words in on_arm(**keys).findings[0].message
