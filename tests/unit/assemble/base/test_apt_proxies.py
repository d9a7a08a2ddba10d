import json
import os

import pytest

from jaxbake.assemble.base.apt_settings import apt_files


@pytest.fixture
def proxies(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    return lambda: apt_files()["proxies"].decode().replace("export ", "").split()


def test_the_environment_beats_pip_and_pip_beats_docker(proxies, monkeypatch, tmp_path):
    dockers = {"httpProxy": "http://docker.test", "noProxy": "near.test"}
    (tmp_path / "config.json").write_text(json.dumps({"proxies": {"default": dockers}}))
    assert proxies() == ["http_proxy=http://docker.test", "no_proxy=near.test"]
    monkeypatch.setenv("PIP_PROXY", "http://pip.test")
    monkeypatch.setenv("HTTPS_PROXY", "http://variable.test")
    assert proxies()[:2] == ["http_proxy=http://pip.test", "https_proxy=http://variable.test"]


@pytest.mark.parametrize("text", ["{", "[1]", "null"])
def test_a_damaged_docker_config_names_no_proxy(proxies, tmp_path, text):
    (tmp_path / "config.json").write_text(text)
    assert proxies() == []
