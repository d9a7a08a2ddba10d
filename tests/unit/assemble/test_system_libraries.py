"""Judging what a base holds, for a lock that leaves NVIDIA's libraries to it."""

from runpy import run_path

import pytest

from jaxbake.assemble.system.libraries import BaseLibraries, objections
from jaxbake.lock.verdict import envelope_of
from jaxbake.net import addresses
from jaxbake.resolve.base import base_system, newest_cudnn
from support.small_project import ROOT, default_lock
from support.world import cell

SOUND = {"cudart": {"12": "12.3"}, "cublas": {"12": ""}, "cudnn": {"9": "9.10.2"}}


def causes(changes=None, absent=(), **keys):
    asked = cell("12.3", jax="0.6.2", libraries="system", base="site/cuda", **keys)
    lock = default_lock()
    wheels = tuple(wheel for wheel in lock.main.wheels if not wheel.name.startswith("nvidia"))
    main = lock.main.model_copy(update={"wheels": wheels})
    cudnn = newest_cudnn(asked, base_system(asked), "9.8")
    envelope = envelope_of(asked, cudnn, lock.python.version, (main,))
    lock = lock.model_copy(update={"main": main, "cudnn": "9.8", "envelope": envelope})
    held = BaseLibraries(versions=SOUND | (changes or {}), absent=list(absent))
    return " ".join(cause for cause, _ in objections(asked, lock, held))


@pytest.mark.parametrize(
    ("changes", "keys"),
    [
        ({}, {"cudnn": "9.10.2.21", "gpus": ["V100"]}),
        ({"cudnn": {"9": "9.14.0"}}, {}),
        ({"cudnn": {"9": "9.8.0", "8": "8.9.7"}, "cudart": {"13": "13.0", "12": "12.3"}}, {}),
    ],
)
def test_a_base_that_fits_is_accepted(changes, keys):
    assert causes(changes, **keys) == ""


@pytest.mark.parametrize(
    ("changes", "keys", "words"),
    [
        ({"cudart": {"12": "12.8"}}, {}, "holds CUDA 12.8, and the entry says 12.3"),
        ({"cublas": {}}, {}, "finds no libcublas"),
        ({}, {"absent": ["bin/ptxas"]}, "no /usr/local/cuda/bin/ptxas"),
        ({}, {"cudnn": "9.8"}, "holds cuDNN 9.10.2, and the entry says 9.8"),
        ({"cudnn": {"8": "8.9.7"}}, {}, "[cudnn-major]"),
        ({"cudnn": {"9": "9.14.0"}}, {"gpus": ["V100"]}, "[cudnn-drops-gpu]"),
    ],
)
def test_a_base_that_does_not_is_told_why(changes, keys, words):
    assert words in causes(changes, **keys)


def test_a_plain_build_knows_the_same_publishers(monkeypatch):
    monkeypatch.delenv(addresses.JAX_RELEASES_VARIABLE, raising=False)
    monkeypatch.delenv(addresses.TORCH_INDEX_VARIABLE, raising=False)
    sources_of = run_path(str(ROOT / "images/fetch/locked_pip.py"))["sources_of"]
    assert sources_of([{"source": each} for each in ("index", "jax-releases", "torch-cpu")]) == [
        f"--find-links={addresses.jax_releases_page()}",
        f"--extra-index-url={addresses.torch_index('cpu')}",
    ]
