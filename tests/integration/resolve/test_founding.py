"""The five situations that jaxbake exists for, planned on the real index and conda-forge.

JAX's release page and PyTorch's own index are played by a loopback server, with their file names.
"""

import pytest

from jaxbake.resolve.plan import plan_cell
from jaxbake.resolve.session import open_session
from support.index import Index
from support.world import cell

pytestmark = pytest.mark.network

CU118_PINS = ["nvidia-cudnn-cu11==8.7.0.84", "nvidia-cublas-cu11==11.11.3.6"]
PUBLISHED = [
    ("jaxlib", "0.1.70+cuda102", "cp38-none-manylinux2010_x86_64"),
    ("jaxlib", "0.1.70+cuda110", "cp38-none-manylinux2010_x86_64"),
    ("jaxlib", "0.1.70+cuda111", "cp38-none-manylinux2010_x86_64"),
    ("jaxlib", "0.1.71+cuda111", "cp38-none-manylinux2010_x86_64"),
    ("jaxlib", "0.4.7+cuda12.cudnn88", "cp310-cp310-manylinux2014_x86_64"),
    ("jaxlib", "0.4.13+cuda11.cudnn86", "cp38-cp38-manylinux2014_x86_64"),
    ("jaxlib", "0.4.13+cuda12.cudnn89", "cp38-cp38-manylinux2014_x86_64"),
]


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("published")) as page, pytest.MonkeyPatch.context() as patch:
        for name, version, tag in PUBLISHED:
            page.add(name, version, ["numpy", "scipy"], tag=tag)
        page.add("torch", "2.1.2+cu118", tag="cp310-cp310-linux_x86_64")
        page.add("torch", "2.3.1+cu118", CU118_PINS, tag="cp38-cp38-linux_x86_64")
        for name, value in page.publishers.items():
            patch.setenv(name, value)
        with open_session() as session:
            yield lambda cuda, **keys: plan_cell(session, cell(cuda, **keys))


def errors(planned):
    assert planned.lock is None
    return {f.rule: f for f in planned.findings if f.severity == "error"}


class TestJaxBesideTorch:
    @pytest.fixture
    def pair(self, plan):
        host = {"gpus": ["A100"], "driver": "545.23.08", "python": "3.10"}
        return lambda cuda, **keys: plan(cuda, jax="0.4.23", torch="2.1.2", **host, **keys)

    @pytest.mark.parametrize("cuda", ["12.1", "12.3"])
    def test_sharing_is_refused_with_both_sides_and_the_nearest_jax(self, plan, pair, cuda):
        refused = pair(cuda)
        assert {"jax", "torch"} <= set(errors(refused)["torch-cuda"].culprits)
        assert refused.nearest == refused.cell.entry() | {"cuda": "12.1", "jax": "0.4.26"}
        assert plan(**refused.nearest).lock.main.versions["nvidia-cublas-cu12"] == "12.1.3.1"

    def test_two_environments_each_keep_their_cuda(self, pair):
        lock = pair("12.3", torch_mode="separate").lock
        runtimes = [each.versions["nvidia-cuda-runtime-cu12"] for each in lock.environments]
        assert runtimes == ["12.3.101", "12.1.105"]
        assert lock.torch.versions["nvidia-nvjitlink-cu12"] == "12.1.105"

    def test_the_cuda_11_pair_is_judged_by_the_same_rules(self, pair):
        versions = pair("11.8").lock.main.versions
        assert (versions["torch"], versions["jax-cuda11-plugin"]) == ("2.1.2+cu118", "0.4.23")
        assert versions["nvidia-cudnn-cu11"] == "8.7.0.84"  # the one inside that torch
        assert "torch-libraries" in errors(pair("11.8", cudnn="8.9"))
        assert "cudnn-major" in errors(pair("11.8", cudnn="9.1"))


class TestOldPython:
    @pytest.fixture
    def old(self, plan):
        return lambda **keys: plan("11.8", python="3.8", gpus=["Quadro RTX 4000"], **keys)

    def test_the_last_jax_gets_its_cuda_build_and_cudnn_8(self, old):
        lock = old().lock
        assert (lock.main.versions["jaxlib"], lock.cudnn) == ("0.4.13+cuda11.cudnn86", "8.9.6.50")
        assert [build.archive.file for build in lock.main.from_source] == ["jax-0.4.13.tar.gz"]
        assert "opt-einsum" in lock.main.versions

    def test_cudnn_9_is_refused(self, old):
        refused = old(jax="0.4.13", cudnn="9.1")
        assert "cudnn-major" in errors(refused)
        assert refused.nearest["cudnn"] == "8.9"

    def test_the_last_torch_that_shares_cudnn_8_is_taken(self, old):
        planned = old(torch="auto")
        assert planned.lock, planned.findings
        assert planned.lock.main.versions["torch"] == "2.3.1+cu118"


class TestLegacyCuda:
    @pytest.mark.parametrize(
        ("cuda", "local"),
        [("10.2", "cuda102"), ("11.0", "cuda110"), ("11.1", "cuda111"), ("11.4", "cuda111")],
    )
    def test_the_wheel_fits_the_base(self, plan, cuda, local):
        versions = plan(cuda, jax="0.2.19", python="3.8", libraries="system").lock.main.versions
        assert versions["jaxlib"] == f"0.1.70+{local}"
        assert not any(name.startswith("nvidia") for name in versions)

    def test_a_stranded_host_is_told(self, plan):
        refused = plan("11.0", jax="0.2.20", python="3.8", libraries="system")
        assert any("jaxlib" in finding.culprits for finding in errors(refused).values())
        assert refused.nearest["jax"] == "0.2.19"


class TestNewCudaMajor:
    @pytest.mark.parametrize(
        ("cuda", "keys", "rule"),
        [
            ("12.1", {"jax": "0.4.6"}, "cpu-only"),
            ("12.0", {"jax": "0.4.7", "cudnn": "8.6"}, "cudnn-for-cuda"),
            ("12.1", {"jax": "0.4.28", "packages": ["nvidia-nccl-cu12<2.17"]}, "demands-collide"),
            ("12.1", {"gpus": ["K80"]}, "cuda-drops-gpu"),
            ("13.0", {"jax": "0.7.0"}, "cpu-only"),
            ("13.0", {"cudnn": "9.10"}, "cudnn-for-cuda"),
            ("13.0", {"gpus": ["V100"]}, "cuda-drops-gpu"),
            ("13.0", {"driver": "570.86.15"}, "driver-too-old"),
        ],
    )
    def test_a_cell_below_a_floor_is_refused(self, plan, cuda, keys, rule):
        assert rule in errors(plan(cuda, **keys))

    @pytest.mark.parametrize(("cuda", "jax"), [("12.0", "0.4.7"), ("13.0", "0.8.0")])
    @pytest.mark.parametrize("libraries", ["wheels", "system"])
    def test_both_ways_plan(self, plan, cuda, jax, libraries):
        python = "3.10" if cuda == "12.0" else "3.12"
        versions = plan(cuda, jax=jax, python=python, libraries=libraries).lock.main.versions
        assert any("cublas" in name for name in versions) == (libraries == "wheels")


class TestDroppedGpu:
    @pytest.mark.parametrize(("jax", "python"), [("0.5.3", "3.12"), ("0.7.0", "3.13")])
    def test_cudnn_is_held_unasked(self, plan, jax, python):
        lock = plan("12.9", jax=jax, python=python, gpus=["V100"]).lock
        assert lock.main.versions["nvidia-cudnn-cu12"] == "9.10.2.21"

    def test_cudnn_9_11_is_refused(self, plan):
        refused = plan("12.9", jax="0.7.0", cudnn="9.11", gpus=["V100"])
        assert "V100" in errors(refused)["cudnn-drops-gpu"].message
        assert refused.nearest == refused.cell.entry() | {"cudnn": "9.10"}
