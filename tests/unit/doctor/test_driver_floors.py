"""A driver that runs CUDA 12, and not this JAX."""

import json

import pytest

from jaxbake.cli.main import main

LOG = """\
E0101 00:00:00.000000  1 cuda_dnn.cc:502] There was an error before creating cudnn handle (500): \
cudaErrorSymbolNotFound : named symbol not found
XlaRuntimeError: FAILED_PRECONDITION: DNN library initialization failed.
"""
LISTING = "jax==0.4.34\njaxlib==0.4.34\njax-cuda12-plugin==0.4.34\n"


@pytest.mark.parametrize(
    ("paste", "driver", "blamed"),
    [
        (LOG, None, True),
        (LISTING + LOG, "525", True),
        (LISTING, "525", True),
        (LISTING, "535", False),
    ],
)
def test_the_driver_is_named_once(tmp_path, capsys, paste, driver, blamed):
    (tmp_path / "paste").write_text(paste)
    with pytest.raises(SystemExit):
        main(
            ["doctor", str(tmp_path / "paste"), "--json", *(["--driver", driver] if driver else [])]
        )
    findings = json.loads(capsys.readouterr().out)["findings"]
    errors = [(f["rule"], f["culprits"][0]) for f in findings if f["severity"] == "error"]
    assert errors == [("jax-needs-driver", "driver")] * blamed
