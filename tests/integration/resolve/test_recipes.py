"""Every entry of docs/recipes.md, planned on the real index and conda-forge.

A loopback server plays JAX's release page and PyTorch's own index.
"""

import re

import pytest
import yaml

from jaxbake.resolve.choice import solve_cell
from jaxbake.resolve.plan import plan_cell
from jaxbake.resolve.refusal import Refusal
from jaxbake.resolve.session import open_session
from jaxbake.resolve.solver import SolveOptions
from support.index import Index
from support.small_project import ROOT
from support.world import cell

pytestmark = pytest.mark.network

BLOCKS = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.DOTALL)
RECIPES = [
    (entry, refused[1] if (refused := re.match(r"# refused: (\S+)", block)) else None)
    for block in BLOCKS
    for entry in yaml.safe_load(block)
]
CU118 = ["nvidia-cudnn-cu11==8.7.0.84", "nvidia-cublas-cu11==11.11.3.6"]
PUBLISHED = [
    ("jaxlib", "0.1.70+cuda111", ["numpy", "scipy"], "cp39-none-manylinux2010"),
    ("jaxlib", "0.4.13+cuda11.cudnn86", ["numpy", "scipy"], "cp38-cp38-manylinux2014"),
    ("torch", "2.1.2+cpu", [], "cp310-cp310-linux"),
    ("torch", "2.1.2+cu118", [], "cp310-cp310-linux"),
    ("torch", "2.3.1+cu118", CU118, "cp38-cp38-linux"),
]
# Stands in for that project's lock, with the pins of it that the recipe speaks of.
PROJECT = """
version = 1
[[package]]
name = "own"
source = { editable = "." }
dependencies = [{ name = "jax" }, { name = "nvidia-cudnn-cu12" }]
[[package]]
name = "jax"
version = "0.10.2"
source = { registry = "." }
[[package]]
name = "nvidia-cudnn-cu12"
version = "9.17.1.4"
source = { registry = "." }
"""


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("published")) as page, pytest.MonkeyPatch.context() as patch:
        for name, version, requires, tag in PUBLISHED:
            page.add(name, version, requires, tag=f"{tag}_x86_64")
        for name, value in page.publishers.items():
            patch.setenv(name, value)
        with open_session() as session:
            yield session


@pytest.mark.parametrize(("entry", "rule"), RECIPES, ids=lambda each: str(each)[:60])
def test_it_plans_as_the_page_says(session, tmp_path, entry, rule):
    (tmp_path / "alphafold3").mkdir()
    (tmp_path / "alphafold3/uv.lock").write_text(PROJECT)
    asked = cell(folder=tmp_path, **entry)
    if rule:
        with pytest.raises(Refusal) as refused:
            solve_cell(session, asked, SolveOptions())
        assert rule in [finding.rule for finding in refused.value.findings]
        return
    planned = plan_cell(session, asked)
    assert planned.lock, planned.findings
    lock = planned.lock
    assert [move.locked for move in lock.moves] == ["9.10.2.21"] * bool(asked.project)
    if lock.torch:
        assert [each.versions["nvidia-cudnn-cu12"][0] for each in lock.environments] == ["9", "8"]
        mates = [lock.torch.versions[name] for name in ("torchvision", "torchaudio")]
        assert mates == ["0.16.2", "2.1.2"]
        assert {"packaging", "setuptools"} <= lock.torch.versions.keys()
