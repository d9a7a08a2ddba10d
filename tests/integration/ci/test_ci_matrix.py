"""`ci-matrix` against a real registry. Every GPU report here is made up."""

import json

import pytest

from jaxbake.render.cell_files import recipe_checksum
from support.releases import STEM, MadeUpImage
from support.small_project import ROOT, default_lock

pytestmark = pytest.mark.network


def test_it_leaves_out_only_what_is_released_now(shelf):
    def left_to_build():
        selection = ("--matrix", ROOT / "matrix.yaml", "--cuda", "12.3")
        run = shelf.jaxbake("ci-matrix", *selection, "--repository", shelf.repository)
        return len(json.loads(run.stdout)["include"])

    image = MadeUpImage.of(recipe=recipe_checksum(default_lock(), ROOT))
    shelf.push(image, STEM)
    assert left_to_build() == 1, "a tag without a receipt is no release"
    shelf.released(image)
    assert left_to_build() == 0
    shelf.released(MadeUpImage.of(b"new"))
    assert left_to_build() == 1, "another build has taken its tags"
    shelf.released(image)
    shelf.attested(image, failing="gpu-jax:0")
    assert left_to_build() == 1
