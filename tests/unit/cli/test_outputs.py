import pytest

from support.shelf import jaxbake  # noqa: F401
from support.small_project import CELL, ROOT


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--output=sif:a.sif"], "cells are selected"),
        (["--output=oci:a", "--output=squashfs:a.sqsh"], "squashfs:a.sqsh holds one image"),
        ([f"--id={CELL}", "--output=oci:a", "--compression=gzip"], "only for --output sif"),
        ([f"--id={CELL}", "--output=sif:a", "--output=squashfs:./a"], "its own path"),
    ],
)
def test_outputs_that_cannot_be_are_refused_before_any_work(
    jaxbake,  # noqa: F811
    tmp_path,
    monkeypatch,
    flags,
    said,
):
    monkeypatch.setenv("JAXBAKE_RUNTIME", "none that could open")
    run = jaxbake("build", f"--matrix={ROOT}/matrix.yaml", *flags)
    assert (run.returncode, said in " ".join(run.stderr.split()), list(tmp_path.iterdir())) == (
        2,
        True,
        [],
    )
