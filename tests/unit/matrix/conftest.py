import textwrap

import pytest
import yaml

from jaxbake.errors import BadInput
from jaxbake.matrix import document, load_matrix


@pytest.fixture
def load(tmp_path):
    """Load a matrix from its text or its bytes."""

    def load(content):
        path = tmp_path / "matrix.yaml"
        if isinstance(content, str):
            content = textwrap.dedent(content).encode()
        path.write_bytes(content)
        return load_matrix(path)

    return load


@pytest.fixture
def refusal(load):
    """The message that a matrix is refused with."""

    def refusal(content):
        with pytest.raises(BadInput) as caught:
            load(content)
        assert caught.value.way_out
        assert "matrix.yaml" in caught.value.cause
        assert len(str(caught.value)) < 3000
        return str(caught.value)

    return refusal


@pytest.fixture(params=["libyaml", "python"])
def either_parser(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(document, "_PARSER", yaml.SafeLoader)
