import runpy
import subprocess
from types import SimpleNamespace

import pytest

from support.small_project import ROOT
from verify.checks.cuda_compat import FOLDER, stays_off

HIDING = SimpleNamespace(**runpy.run_path(str(ROOT / "images/fetch/cuda_compat.py")))


@pytest.fixture
def compat(tmp_path, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    (tmp_path / "cuda-12.3/compat").mkdir(parents=True)
    (tmp_path / "cuda").symlink_to("cuda-12.3")
    (tmp_path / "cuda/compat/libcuda.so.545.23.08").touch()
    (tmp_path / "cuda/compat/libcuda.so.1").symlink_to("libcuda.so.545.23.08")
    return tmp_path / "cuda/compat"


def listed(folder):
    return subprocess.check_output(HIDING.LIST.replace(FOLDER, str(folder)), shell=True, text=True)


def test_the_check_fails_until_the_library_is_hidden(compat):
    library, lock = compat.resolve() / "libcuda.so.545.23.08", SimpleNamespace(apt=())
    failure = stays_off(lock, str(compat))
    assert failure.status == "failed"
    assert str(library) in failure.detail

    [(link, target)] = HIDING.links(listed(compat), ()).items()
    assert link == str(library)
    library.unlink()
    library.symlink_to(target)
    assert stays_off(lock, str(compat)).status == "passed"
    # Only such a name is dropped by every libnvidia-container, whatever the host's driver.
    assert target.partition(".so.")[2][:1].isalpha()


def test_a_base_without_the_folder_gets_no_links(tmp_path):
    assert HIDING.links(listed(tmp_path / "none"), ()) == {}


def test_an_image_that_asks_for_it_keeps_it_with_a_warning(compat, monkeypatch):
    assert HIDING.links(listed(compat), ["cuda-compat-12-3"]) == {}
    by_apt = stays_off(SimpleNamespace(apt=["cuda-compat-12-3"]), str(compat))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(compat))
    by_path = stays_off(SimpleNamespace(apt=()), str(compat))
    for outcome in (by_apt, by_path):
        assert (outcome.status, len(outcome.warnings)) == ("passed", 1)
