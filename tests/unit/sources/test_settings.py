import pytest

from jaxbake.sources.settings import conda_channel, index_settings


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_variables_beat_files_and_uv_beats_pip(home, monkeypatch):
    monkeypatch.delenv("PIP_CONFIG_FILE")
    write(home / ".config/pip/pip.conf", "[global]\nindex_url = https://pip-file.test/simple")
    assert index_settings().index == "https://pip-file.test/simple"
    write(home / ".config/uv/uv.toml", '[[index]]\nurl = "https://uv-file.test"\ndefault = true')
    assert index_settings().index == "https://uv-file.test"
    write(home / "pyproject.toml", '[tool.uv.pip]\nindex-url = "https://project.test"')
    assert index_settings().index == "https://project.test"
    monkeypatch.setenv("PIP_INDEX_URL", "https://pip.test")
    assert index_settings().index == "https://pip.test"
    monkeypatch.setenv("UV_DEFAULT_INDEX", "https://uv.test")
    assert index_settings().index == "https://uv.test"


def test_extra_indexes_links_and_named_logins(home, monkeypatch):
    monkeypatch.setenv("UV_INDEX", "my-team=https://team.test/simple")
    monkeypatch.setenv("UV_INDEX_MY_TEAM_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_MY_TEAM_PASSWORD", "p@ss")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "https://a.test https://b.test")
    monkeypatch.setenv("PIP_FIND_LINKS", "wheels")
    settings = index_settings()
    assert settings.extra_indexes == (
        "https://me:p%40ss@team.test/simple",
        "https://a.test",
        "https://b.test",
    )
    assert settings.find_links == ((home / "wheels").resolve().as_uri(),)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert (index_settings().index, index_settings().extra_indexes) == (None, ())


@pytest.mark.parametrize(
    "condarc",
    [
        "channel_alias: https://mirror.test/",
        "custom_channels: {conda-forge: 'https://mirror.test'}",
        "mirrored_channels: {conda-forge: ['https://mirror.test/conda-forge']}",
        "channels: [defaults, 'https://mirror.test/conda-forge/']",
    ],
)
def test_conda_mirrors(home, condarc):
    write(home / ".condarc", condarc)
    assert conda_channel() == "https://mirror.test/conda-forge"
