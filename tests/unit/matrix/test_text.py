"""No value can become an instruction, a command, an option or a path outside images/."""

import pytest

from jaxbake.errors import BadInput
from support.entries import cell_from_entry

GOOD = {
    "cuda": "12.8",
    "cudnn": "9.10",
    "jax": "0.6.2",
    "python": "3.12",
    "torch": "2.8",
    "flavor": "devel",
    "driver": "535",
    "base": "site/cuda:12",
    "os": "ubuntu22.04",
    "libraries": "system",
    "torch_mode": "cpu",
    "packages": "flax",
    "apt": "git",
    "project": "uv.lock",
    "indexes": "https://example.org/simple",
    "find_links": "wheels",
    "name": "team",
}
SPOILERS = ["{}\nRUN id", "{}\rUSER 0", "{}\0", "{}$(id)", "{}`id`", "{}; id", "{} && id", '{}"']
SPOILERS += ["{}'", "{}\\", "{} --pre", "--pre={}", "-{}", "{}${{HOME}}", "{}\u2028x", "{}|id"]


@pytest.mark.parametrize("key", GOOD)
def test_no_key_takes_spoiled_text(key):
    assert cell_from_entry(GOOD).entry()[key] in (GOOD[key], [GOOD[key]])
    for spoiler in SPOILERS:
        with pytest.raises(BadInput, match=f"^{key}: "):
            cell_from_entry({**GOOD, key: spoiler.format(GOOD[key])})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *[("name", name) for name in ("..", "../verify", "a/b", "a..b", "a.", ".a", "a b", "é")],
        ("os", "../ubuntu22.04"),
        ("apt", "libc6-"),
        ("apt", "./local.deb"),
        ("apt", "lib*"),
        ("packages", "-r more.txt"),
        ("packages", "x @ https://example.org/x-1-py3-none-any.whl --hash=sha256:0"),
        ("packages", "git+https://example.org/x.git"),
        ("packages", "https://example.org/requirements.txt"),
        ("packages", "x-1-py3-none-any.whl"),
        ("packages", "../x"),
        ("packages", "x===--pre"),
        ("packages", "x; os_name == 'a --pre'"),
        ("packages", "x; os_name == '$(id)'"),
        ("packages", "x; os_name == 'a\"b'"),
        ("packages", "x; " + "(" * 490 + "os_name=='a'" + ")" * 490),
        ("indexes", "wheels"),
        ("indexes", "ftp://example.org/simple"),
        ("indexes", "https://example.org:port/"),
        ("indexes", "https://[/simple"),
        ("indexes", "https://${HOST}/simple"),
        ("find_links", "~/wheels"),
    ],
    ids=lambda value: value[:30],
)
def test_text_that_its_kind_does_not_admit(key, value):
    with pytest.raises(BadInput, match=f"^{key}: "):
        cell_from_entry({"cuda": "12.8", key: value})


@pytest.mark.parametrize("key", ["indexes", "find_links"])
@pytest.mark.parametrize(
    "url",
    [
        "https://ci:hunter2@example.org/simple",
        "https://hunter2@example.org/simple",
        "https://${USER}:hunter2@example.org/simple",
        "https://example.org/simple?access_token=hunter2",
    ],
)
def test_credentials_are_refused_and_not_repeated(key, url):
    with pytest.raises(BadInput, match=r"netrc.*environment") as caught:
        cell_from_entry({"cuda": "12.8", key: url})
    assert "hunter2" not in str(caught.value)
