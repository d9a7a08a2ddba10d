"""Each reader gives the same for a file that an editor or PowerShell has saved."""

import json

import pytest

from jaxbake.lock.store import dump_lock
from support.readers import READERS, in_little_memory
from support.small_project import ROOT, default_lock

[RECORD] = [file for file in READERS if file.startswith("state/builds")]
INDEX = "https://example.org/simple"
LOGIN = json.dumps({"auths": {"example.org": {"auth": "bWU6cHc="}}}, indent=2)
# The file -> its text, and a word that shows that it was read.
SAMPLES = {
    "catalog.json": ((ROOT / "tests/released/v1/catalog.json").read_text(), "CatalogImage"),
    "lock.json": (dump_lock(default_lock()).decode(), "Lock("),
    RECORD: ('{"base": "b",\n"inputs": "i", "image_id": "built"}', "built"),
    "out/index.json": ('{"manifests":\n[{"digest": "kept"}]}', "kept"),
    ".docker/config.json": (LOGIN, "auths"),
    "auth.json": (LOGIN, "'me'"),
    ".netrc": ("machine example.org\nlogin me\npassword pw\n# café\n", "('me', 'pw')"),
    "pip.conf": (f'[global]\nindex-url = "{INDEX}"  # café\n', f"'{INDEX}'"),
    "uv.toml": (f'index-url = "{INDEX}"\n# café\n', INDEX),
    ".condarc": ("channel_alias: https://example.org/conda\n# café\n", "example.org/conda"),
    ".python-version": ("# not 3.11, for the café\n3.12.4\n", "3.12"),
}
SAVES = [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-le", "\n")]
SAVES += [("cp1252", "\r")]
WRONG_SETTINGS = [
    ("uv.toml", f'extra-index-url = "{INDEX}"', "extra-index-url"),
    ("uv.toml", f'[pip]\nindex = "{INDEX}"', "index"),
    ("pyproject.toml", "[tool.uv]\nindex-url = 3", "index-url"),
    (".condarc", "channel_alias: yes", "channel_alias"),
    (".condarc", f"custom_multichannels: {{conda-forge: {INDEX}}}", "custom_multichannels"),
]
BROKEN_SETTINGS = [
    ("pip.conf", "[global]\nhttps-secret"),
    ("pip.conf", "\nindex-url = secret"),
    ("uv.toml", "\nindex-url = secret"),
    (".condarc", "channels:\n\t- secret"),
]


def written(folder, file, *text, **how):
    (path := folder / file).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(*text, **how)
    return file, folder


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    def folder():
        return tmp_path_factory.mktemp("saved")

    cases = {
        (file, encoding): written(folder(), file, text, encoding, newline=line_end)
        for file, (text, _) in SAMPLES.items()
        for encoding, line_end in SAVES
    }
    cases |= {(file, text): written(folder(), file, text) for file, text, _ in WRONG_SETTINGS}
    cases |= {case: written(folder(), *case) for case in BROKEN_SETTINGS}
    return dict(zip(cases, in_little_memory(cases.values()), strict=True))


def test_how_a_file_was_saved_changes_nothing(outcomes):
    for file, (_, word) in SAMPLES.items():
        assert word in outcomes[file, "utf-8"]
        assert {outcomes[file, encoding] for encoding, _ in SAVES} == {outcomes[file, "utf-8"]}


def test_a_setting_of_the_wrong_kind_is_named(outcomes):
    for file, text, key in WRONG_SETTINGS:
        assert outcomes[file, text].startswith(f"refused: `{key}` in ")


def test_a_broken_line_is_named_by_its_number_alone(outcomes):
    for case in BROKEN_SETTINGS:
        assert "line 2" in outcomes[case]
        assert "secret" not in outcomes[case]
