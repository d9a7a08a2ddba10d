"""What only Docker does."""

import pytest

from jaxbake.oci.image import Layer
from jaxbake.oci.tar import file_entries, stream_tar
from jaxbake.runtime.choice import open_runtime
from jaxbake.runtime.model import Job
from support.small_project import RESEND

pytestmark = [pytest.mark.docker, pytest.mark.network]


def test_a_layer_that_went_while_an_image_was_loading_is_sent_after_all(base, progress, tmp_path):
    runtime = open_runtime(progress)
    (tmp_path / "tar").write_bytes(b"".join(stream_tar(file_entries({"one": b"1"}))))
    image = runtime.store.find(base.name).append([Layer.of_tar(tmp_path / "tar", "one")])
    runtime.store.loader.held = len
    loaded = runtime.store.load(image)
    assert [RESEND in note for note in progress.notes] == [True]
    assert runtime.run(loaded, Job("testing", ["cat", "/one"])).stdout == "1"
