import os
import subprocess
import sys

import pytest

from jaxbake.compat import facts
from jaxbake.compat.document import markdown
from jaxbake.compat.freshness import TOOLKIT, toolkit_components
from jaxbake.platforms import AMD64
from jaxbake.sources.client import IndexClient
from jaxbake.sources.listing import Source
from jaxbake.sources.settings import index_settings
from support.index import Index


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "wheels") as server:
        yield server


def run(*arguments, index=None):
    env = os.environ | (index.environment if index else {})
    program = "from jaxbake.cli.main import main; main()"
    command = [sys.executable, "-c", program, "facts", *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


def test_markdown_is_the_page():
    assert run("--markdown").stdout == markdown()


def test_an_index_with_nothing_new_passes(index):
    index.add("jax", "0.6.2")
    index.add("jax", "0.1.0")
    index.add("torch", "2.99.0rc1")
    index.add(TOOLKIT, "12.9.2.0")
    index.yanked.add(index.add("jax", "0.98.0").name)
    result = run("--check-index", index=index)
    assert (result.returncode, result.stdout) == (
        0,
        "The facts cover every release on the index.\n",
    )


def test_new_releases_are_listed_with_their_file_and_the_row_to_add(index):
    index.add("jax", "0.99.0")
    index.add("jax-cuda14-plugin", "0.99.0")
    index.add(TOOLKIT, "13.99.0", ['nvidia-cublas==13.99.1.2.*; extra == "all"'])
    result = run("--check-index", index=index)
    assert result.returncode == 1
    assert result.stdout.splitlines() == [
        "jax 0.99.0: add to jax_releases.toml",
        "cuda-toolkit 13.99.0: add to toolkit.toml",
        '  "13.99.0" = { cublas = "13.99.1.2" }',
        "jax-cuda14-plugin 0.99.0: add to jax.toml",
    ]


@pytest.mark.parametrize("status", [None, 403])
def test_an_empty_or_refusing_index_is_no_verdict(index, status):
    index.status = status
    result = run("--check-index", index=index)
    assert result.returncode == 3
    assert "Traceback" not in result.stderr


@pytest.mark.network
def test_toolkit_rows_equal_the_metadata_on_the_index():
    with IndexClient() as catalog:
        links = catalog.links(Source(index_settings().index), TOOLKIT, AMD64)
        for patch in facts().cuda_patches:
            names = (f"cuda_toolkit-{patch.version}-", f"cuda_toolkit-{patch.version}.0-")
            link = next(link for link in links if link.file.startswith(names))
            assert toolkit_components(catalog.metadata(link)) == patch.components
